import uuid

import pytest

from deploy.local.deployment import Deployment
from deploy.local.mailgen import write_corpus
from deploy.local.processes import free_port
from tests.conftest import SETTINGS


@pytest.fixture(scope="module")
def site(kafka, redis_url, tmp_path_factory):
    """A trained service with both doors, at `site.milter` and `site.http`, and `site.token`."""
    folder, namespace = tmp_path_factory.mktemp("doors"), f"test-{uuid.uuid4().hex[:12]}"
    with Deployment(kafka, redis_url, namespace, folder, **SETTINGS) as site:
        site.milter, site.http, site.token = free_port(), free_port(), uuid.uuid4().hex
        (folder / "token").write_bytes(f"\ufeff{site.token}\r\n".encode())
        site.start(milter_port=site.milter, http_port=site.http, http_token_file=folder / "token")
        site.run("train", "--index", write_corpus(folder / "corpus", 1000, seed=1))
        site.wait_for_scorer()
        yield site
