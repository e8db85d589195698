"""One Kafka and one Redis for the whole run, started by the first test that needs each.

They are shared, so a test keeps to its `namespace`; one that stops, flushes or reconfigures a
server starts its own (deploy/local/servers.py). HAMSTREAM_* variables never reach a test.
TEST_KAFKA_BROKERS and TEST_REDIS_URL name running throwaway servers to use instead.
"""

import os
import shutil
import signal
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from deploy.local.deployment import Deployment
from deploy.local.kafka_jars import locked
from deploy.local.mailgen import write_corpus
from deploy.local.servers import Kafka, Redis
from tests.support.secure import SecureKafka

# The servers' folder and the pid of the process that leads the run and stops them.
RUN = pytest.StashKey[tuple[str, int]]()
# A small model loads quickly. Without self-labels, a test knows what the journal holds.
SETTINGS = {"model_max_tokens": 100_000, "self_learning_per_day": 0}

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    # A shell starts a background job with SIGINT ignored, which our commands would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in [name for name in os.environ if name.startswith("HAMSTREAM_")]:
        del os.environ[name]
    if hasattr(config, "workerinput"):
        config.stash[RUN] = config.workerinput["servers"]
    else:
        folder = tempfile.mkdtemp(prefix="hamstream-test-")
        config.stash[RUN] = (folder, os.getpid())
        config.add_cleanup(lambda: remove_servers(Path(folder)))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["servers"] = node.config.stash[RUN]


def remove_servers(folder):
    for kind in (Kafka, SecureKafka, Redis):
        kind(folder / kind.__name__).kill()
    shutil.rmtree(folder)


def shared(kind, config):
    run_folder, leader = config.stash[RUN]
    folder = Path(run_folder, kind.__name__)
    with locked(folder):
        server = kind(folder).start(owner=lambda: leader)
    # Python warns when the last reference to a running child goes.
    config.add_cleanup(lambda: server)
    return server


@pytest.fixture(scope="session")
def kafka(pytestconfig):
    """The broker's address."""
    return os.environ.get("TEST_KAFKA_BROKERS") or shared(Kafka, pytestconfig).address


@pytest.fixture(scope="session")
def secure_kafka(pytestconfig):
    """The server itself, with TLS, SASL and ACLs."""
    return shared(SecureKafka, pytestconfig)


@pytest.fixture(scope="session")
def redis_url(pytestconfig):
    return os.environ.get("TEST_REDIS_URL") or shared(Redis, pytestconfig).url


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def deployment(kafka, redis_url, namespace, tmp_path):
    """Nothing runs until the test starts it."""
    with Deployment(kafka, redis_url, namespace, tmp_path, **SETTINGS) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def trained(kafka, redis_url, tmp_path_factory):
    """A running service that has learned 1,000 mails, for all the tests of one file."""
    folder, namespace = tmp_path_factory.mktemp("trained"), f"test-{uuid.uuid4().hex[:12]}"
    settings = SETTINGS | {"index_wait_seconds": 1}
    with Deployment(kafka, redis_url, namespace, folder, **settings) as deployment:
        deployment.start()
        deployment.run("train", "--index", write_corpus(folder / "corpus", 1000, seed=1))
        deployment.wait_for_scorer()
        yield deployment
