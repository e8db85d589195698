"""A server that cannot be used gives one line that names it and the cause, and no secret."""

import types

import pytest

from deploy.local.deployment import variables
from deploy.local.servers import Redis
from hamstream.errors import BadUsage, Retry, Stop
from hamstream.kafka.cluster import Cluster
from hamstream.settings import KafkaSettings, RedisSettings, load_settings
from hamstream.store.connection import Connection
from tests.support.ports import refusing_port, silent_port
from tests.support.secure import PASSWORD, tls_redis

WRONG = f"not-{PASSWORD}"
UNTRUSTED = "it has a certificate that we do not trust: "


@pytest.fixture(scope="module")
def at(files, tmp_path_factory):
    """Addresses of our own."""
    folder = tmp_path_factory.mktemp("redis")
    with (
        refusing_port() as refusing,
        silent_port() as silent,
        Redis(folder / "locked", "--requirepass", PASSWORD) as locked,
        Redis(folder / "mute", "--rename-command", "AUTH", "") as without_auth,
        tls_redis(folder / "tls", files) as tls,
        tls_redis(folder / "stranger", files, certificate=files.stranger) as stranger,
    ):
        servers = {"locked": locked, "tls": tls, "stranger": stranger, "without_auth": without_auth}
        addresses = {name: server.address for name, server in servers.items()}
        yield types.SimpleNamespace(refusing=refusing, silent=silent, **addresses)


async def kafka_failure(given):
    settings = load_settings(environment=variables(given)).kafka
    async with Cluster(settings) as cluster:
        with pytest.raises(Retry) as failure:
            await cluster.partitions("any")
    assert PASSWORD not in str(failure.value)
    return str(failure.value).removeprefix(f"cannot use Kafka at {settings.brokers}: ")


async def redis_failure(url, **given):
    async with Connection(RedisSettings(url, **given)) as connection:
        with pytest.raises(Retry) as failure:
            await connection.run("GET", "any")
    assert PASSWORD not in str(failure.value)
    return str(failure.value).removeprefix(f"cannot use Redis at {connection.address}: ")


async def test_kafka_says_why_it_refuses_a_login(secure_kafka):
    for login in (("SASL", "PLAIN", "user0"), ("BARE", "SCRAM-SHA-256")):
        wrong = secure_kafka.settings(*login) | {"kafka_password": WRONG}
        assert await kafka_failure(wrong) == "it refused the user name or password"
    for login in (("SASL", "SCRAM-SHA-256"), ("PLAINTEXT", "PLAIN")):
        cause = await kafka_failure(secure_kafka.settings(*login))
        assert cause == "it does not offer this kafka.sasl_mechanism"


async def test_kafkas_certificate_and_name_are_verified(secure_kafka):
    tls = secure_kafka.settings("TLS")
    for authority in ("", secure_kafka.certificates.other_ca):
        assert (await kafka_failure(tls | {"kafka_ca_file": authority})).startswith(UNTRUSTED)
    cause = await kafka_failure(secure_kafka.settings("STRANGER"))
    assert cause.startswith(f"{UNTRUSTED}IP address mismatch")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("PLAINTEXT", "TLS"), ("TLS", "PLAINTEXT"), ("TLS", "MUTUAL"), ("TLS", "SASL")],
)
async def test_a_kafka_listener_of_another_kind_is_suspected(secure_kafka, ours, theirs):
    given = secure_kafka.settings(ours) | {"kafka_brokers": secure_kafka.address_of(theirs)}
    assert (await kafka_failure(given)).startswith("it hung up; do kafka.tls")


async def test_a_silent_broker_leaves_time_for_the_next(kafka, at, monkeypatch):
    monkeypatch.setattr("aiokafka.conn.random.shuffle", lambda hosts: None)
    async with Cluster(KafkaSettings(f"{at.silent},{kafka}", timeout_seconds=12)) as cluster:
        assert await cluster.partitions("no-such-topic") == 0


async def test_redis_says_why_it_refuses_a_login(at):
    assert await redis_failure(f"redis://{at.locked}") == "it wants a password"
    refused = "it refused the user name or password"
    assert await redis_failure(f"redis://:{WRONG}@{at.locked}") == refused
    assert await redis_failure(f"redis+cluster://nobody:{PASSWORD}@{at.locked}") == refused
    cause = await redis_failure(f"redis+sentinel://{at.locked}/main", sentinel_password=WRONG)
    assert cause == f"no Sentinel told us the master: {refused}"
    assert "unknown command 'AUTH'" in await redis_failure(f"redis://:{WRONG}@{at.without_auth}")


@pytest.mark.parametrize(
    "form", ["rediss://{}", "rediss+cluster://{}", "rediss+sentinel://{}/main"]
)
async def test_rediss_certificate_and_name_are_verified(at, files, form):
    ours = {"cert_file": str(files.client)}
    for authority in (None, str(files.other_ca)):
        assert UNTRUSTED in await redis_failure(form.format(at.tls), ca_file=authority, **ours)
    cause = await redis_failure(form.format(at.stranger), ca_file=str(files.ca), **ours)
    assert f"{UNTRUSTED}IP address mismatch" in cause


async def test_a_redis_that_differs_on_tls_is_suspected(at, files):
    assert "use rediss://" in await redis_failure(f"redis://{at.tls}")
    assert "TLS" in await redis_failure(f"rediss://{at.locked}", timeout_seconds=0.5)
    assert "cert_file" in await redis_failure(f"rediss://{at.tls}", ca_file=str(files.ca))


@pytest.mark.parametrize(
    "url",
    [
        "redis://:{secret}",
        "redis://user:{secret}/more@{at}",
        "redis://user:1/{secret}@{at}",
        "redis://:{secret}#more@{at}",
        "redis://:{secret}?more@{at}",
        "redis://:[{secret}@{at}",
        "redis://{at}?password={secret}",
        "redis://{at}/{secret}",
        "redis:{secret}@{at}",
        "user:{secret}@{at}",
        "http://:{secret}@{at}",
        "redis+sentinel://:{secret}@{at}",
        "unix://:{secret}",
    ],
)
def test_a_malformed_url_is_not_quoted(url, at):
    with pytest.raises(BadUsage, match=r"bad setting redis\.url") as failure:
        Connection(RedisSettings(url.format(secret=PASSWORD, at=at.refusing)))
    assert PASSWORD not in str(failure.value)


@pytest.fixture
def one_line(deployment):
    def run(*arguments, status=1, **settings):
        done = deployment.run(*arguments, status=status, log_level="debug", **settings)
        assert PASSWORD not in done.stdout + done.stderr
        (line,) = done.stderr.splitlines()
        return line.removeprefix("hamstream: ")

    return run


def test_run_ends_with_one_line(one_line, at, secure_kafka):
    kafka, redis = f"cannot use Kafka at {at.refusing}", f"cannot use Redis at {at.refusing}"
    assert one_line("run", kafka_brokers=at.refusing) == f"{kafka}: it refused the connection"
    assert one_line("run", redis_url=f"redis://:{PASSWORD}@{at.refusing}").startswith(redis)
    line = one_line("run", kafka_brokers=at.silent, kafka_timeout_seconds=1)
    assert f"Kafka at {at.silent}" in line
    assert line.endswith("did not answer in 1 s")
    line = one_line("run", redis_url=f"redis://{at.silent}", redis_timeout_seconds=0.3)
    assert line.startswith(f"cannot use Redis at {at.silent}: it did not answer in time")
    wrong = secure_kafka.settings("SASL", "PLAIN", "user0") | {"kafka_password": WRONG}
    assert one_line("run", "--processes", 2, **wrong).endswith("the user name or password")
    assert UNTRUSTED in one_line("run", "scorer", redis_url=f"rediss+cluster://{at.tls}")


def test_a_bad_setting_ends_with_one_line_and_status_2(one_line, at, tmp_path):
    assert "HAMSTREAM_METRICS_PORT" in one_line("run", metrics_port="high", status=2)
    assert "redis.url" in one_line("doctor", redis_url=f"redis://:{PASSWORD}", status=2)
    assert "KEY=VALUE" in one_line("status", "--set", f"redis.password:{PASSWORD}", status=2)
    missing = {"kafka_brokers": at.refusing, "kafka_tls": True, "kafka_ca_file": tmp_path / "ca"}
    assert one_line("doctor", status=2, **missing).startswith("cannot load kafka.ca_file")


def test_doctor_names_both_servers_and_no_password(one_line, at, secure_kafka):
    wrong = secure_kafka.settings("BARE", "SCRAM-SHA-256") | {"kafka_password": WRONG}
    line = one_line("doctor", redis_url=f"redis://:{WRONG}@{at.locked}", **wrong)
    assert line.count("it refused the user name or password") == 2


COMMANDS = {
    "Kafka": "send MAIL, feedback spam MAIL, train --spam MAIL, tail, replay, model rebuild new, "
    "model promote new, model drop new, labels reporters, labels export OUT, "
    "labels erase --tenant t, dead-letters list, dead-letters retry, status, doctor",
    "Redis": "feedback spam MAIL --wait, train --spam MAIL, score MAIL, model list, model show, "
    "model words hello, model rebuild new, status, doctor",
}


@pytest.mark.parametrize(
    ("server", "command"), [(it, name) for it in COMMANDS for name in COMMANDS[it].split(", ")]
)
def test_each_command_names_the_server_that_is_away(server, command, deployment, invoke, at):
    places = {"MAIL": deployment.folder / "mail", "OUT": deployment.folder / "out"}
    places["MAIL"].write_bytes(b"Subject: hello\n\nhello")
    away = {"kafka_brokers": at.refusing, "redis_url": f"redis://{at.refusing}"}
    setting = "kafka_brokers" if server == "Kafka" else "redis_url"
    words = [places.get(word, word) for word in command.split()]
    with pytest.raises((Retry, Stop)) as failure:
        invoke(deployment, *words, **{setting: away[setting]})
    assert str(failure.value) == f"cannot use {server} at {at.refusing}: it refused the connection"
