"""The service over each kind of connection, against real servers."""

import asyncio
import contextlib
from urllib.parse import quote

import pytest
import redis

from deploy.local.deployment import Deployment, eventually, variables
from deploy.local.servers import Redis
from hamstream.admin.rights import NEEDS, redis_rules
from hamstream.errors import Retry, Stop
from hamstream.jobs.table import needs_of_role
from hamstream.service.preflight import preflight
from hamstream.settings import RedisSettings
from hamstream.store.connection import Connection
from tests.support.secure import PASSWORD, admin, redis_cluster, redis_sentinel

SMALL = {"model_max_tokens": 10_000, "log_level": "debug"}


@pytest.mark.parametrize(
    "listener", [("TLS",), ("MUTUAL",), ("SASL", "SCRAM-SHA-512"), ("BARE", "SCRAM-SHA-256")]
)
def test_kafka_takes_and_gives_records(listener, secure_kafka, deployment, invoke, tmp_path):
    """PLAIN is in test_rights.py."""
    (tmp_path / "mail").write_bytes(b"Subject: sealed\n\nhello")
    deployment.variables |= variables(secure_kafka.settings(*listener))
    invoke(deployment, "send", tmp_path / "mail")
    assert deployment.values("events")[0]["raw"] == b"Subject: sealed\n\nhello"


def test_it_works_on_a_cluster_with_the_least_rights_over_mutual_tls(
    secure_kafka, files, tmp_path, invoke, learns_and_scores
):
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    given = SMALL | secure_kafka.settings("MUTUAL")
    given |= {"redis_ca_file": files.ca, "redis_cert_file": files.client}
    given |= {"redis_username": "service", "redis_password_file": tmp_path / "password"}
    with redis_cluster(tmp_path, files) as nodes:
        url = f"rediss+cluster://{nodes[0].address}"
        # With this namespace the catalog, the model and the id index each have a node.
        with Deployment("", url, "spread0", tmp_path, **given) as deployment:
            needs = [*needs_of_role("all"), *NEEDS["feedback --wait, train"]]
            rules = "on", f">{PASSWORD}", "+info", *redis_rules(deployment.settings, needs)
            for node in nodes:
                with admin(node, files) as client:
                    client.execute_command("ACL SETUSER", "service", *rules)
            service = deployment.start()
            learns_and_scores(deployment, "spam")
            assert invoke(deployment, "doctor")[0]["ok"]
            assert PASSWORD not in service.log + service.get("/metrics")[1]

            for node in nodes:
                with admin(node, files) as client:
                    assert client.dbsize()
                    client.config_set("maxmemory-policy", "allkeys-lru")
                    with pytest.raises(
                        Stop, match=f"{node.address} cannot be used: maxmemory-policy"
                    ):
                        asyncio.run(preflight(deployment.settings, "learner"))
                    client.config_set("maxmemory-policy", "noeviction")


def test_it_follows_a_sentinel_to_the_new_primary(
    secure_kafka, files, namespace, tmp_path, invoke, learns_and_scores
):
    (tmp_path / "password").write_text(f"watch-{PASSWORD}\r\n")
    given = SMALL | secure_kafka.settings("SASL", "SCRAM-SHA-512")
    given |= {"redis_ca_file": files.ca, "redis_cert_file": files.client}
    given |= {"redis_sentinel_password_file": tmp_path / "password"}
    with redis_sentinel(tmp_path, files) as (primary, replica, sentinel):
        url = f"rediss+sentinel://:{PASSWORD}@{sentinel.address}/main/2"
        with Deployment("", url, namespace, tmp_path, **given) as deployment:
            service = deployment.start()
            learns_and_scores(deployment, "spam")
            assert invoke(deployment, "doctor")[0]["ok"]

            with admin(sentinel, files, password=f"watch-{PASSWORD}") as client:
                eventually(lambda: _fail_over(client))
                eventually(lambda: client.sentinel_master("main")["port"] == replica.port)
            primary.kill()
            learns_and_scores(deployment, "ham")
            assert invoke(deployment, "model", "show")[0]["version"] == 2
            assert PASSWORD not in service.log + service.get("/metrics")[1]


def _fail_over(sentinel):
    """It refuses until it has heard from the replica."""
    with contextlib.suppress(redis.ResponseError):
        return sentinel.execute_command("SENTINEL", "FAILOVER", "main")


async def test_a_redis_password_may_have_any_characters(tmp_path):
    odd = "p@ss/w:rd#?% é"
    with Redis(tmp_path / "redis", "--requirepass", odd) as server:
        for settings in (
            RedisSettings(f"redis://:{quote(odd, safe='')}@{server.address}"),
            RedisSettings(server.url, password=odd),
        ):
            async with Connection(settings) as connection:
                assert await connection.run("PING")


async def test_a_rotated_password_file_takes_effect_at_the_next_connection(tmp_path):
    file = tmp_path / "password"
    file.write_text("old")
    with Redis(tmp_path / "redis", "--requirepass", "new") as server:
        async with Connection(RedisSettings(server.url, password_file=str(file))) as connection:
            with pytest.raises(Retry, match="refused the user name or password"):
                await connection.run("PING")
            file.write_text("new")
            assert await connection.run("PING")
