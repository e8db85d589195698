import pytest

from deploy.local.servers import Redis
from tests.faults.rig import Rig


@pytest.fixture
def redis_server(tmp_path):
    """This test's own. After a kill it comes back with what it last saved."""
    with Redis(tmp_path / "redis", "--appendonly", "no") as server:
        yield server


@pytest.fixture
def rig(kafka, redis_server, namespace, tmp_path):
    with Rig(kafka, redis_server.url, namespace, tmp_path) as rig:
        rig.create_topics()
        yield rig
