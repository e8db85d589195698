from tests.faults.conftest import redis_server, rig  # noqa: F401
