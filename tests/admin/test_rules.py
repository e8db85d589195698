"""Rules and tenants' thresholds, through the commands and the running service."""

import json
import random
import sys
import uuid

import msgspec
import pytest
import redis
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from deploy.local import mailgen
from deploy.local.deployment import eventually
from hamstream.admin.labels.erasure import Selection
from hamstream.engine.servers import Servers, with_servers
from hamstream.engine.verdict_sampler import decode_scored_verdicts
from hamstream.mail.records import Source, Verdict
from hamstream.model.rules import Rule, RuleBook, RuleChange, TenantThresholds

MAIL = b"From: bob@shop.example\n" + mailgen.spam(random.Random(1))
SIGNED = b"Authentication-Results: mx; dkim=pass header.d=shop.example\n" + MAIL
BLOCK = "block", "--sender", "@shop.example"


def verdict(deployment, raw=MAIL, **fields):
    id = uuid.uuid4().hex
    deployment.produce("events", [{"id": id, "raw": raw, **fields}])
    return deployment.verdicts([id])[0]


def outcome(verdict):
    return verdict["label"], verdict.get("decided_by"), verdict.get("reason")


def expect(deployment, *expected, **fields):
    eventually(lambda: outcome(verdict(deployment, **fields)) == expected, 15)


def define_model(deployment):
    deployment.create_topics()
    with_servers(deployment.settings, Servers.define_first_model)


def test_a_scorer_follows_rules_with_no_learner_and_commands_need_no_redis(deployment):
    assert "no model yet" in deployment.run("rules", "add", *BLOCK, status=1).stderr
    define_model(deployment)
    away = {"redis_url": f"unix://{deployment.folder}/absent"}
    assert "until a learner copies" in deployment.run("rules", "add", *BLOCK, **away).stderr
    scorer = deployment.start("scorer", authentication_servers="mx", metrics_tenants="acme")
    assert outcome(verdict(deployment)) == ("spam", "rule", None)

    allow = "allow", "--sender", "Bob@shop.example", "--tenant", "acme"
    assert "authentication.servers" in deployment.run("rules", "add", *allow, status=2).stderr
    deployment.run("rules", "add", *allow, authentication_servers="mx")
    expect(deployment, "ham", "rule", None, raw=SIGNED, tenant="acme")
    assert verdict(deployment, tenant="acme")["label"] == "spam"
    assert verdict(deployment, SIGNED, tenant="unlisted")["label"] == "spam"
    eventually(lambda: scorer.metric("tenant_verdicts_total", tenant="acme", label="ham") == 1)
    assert "unlisted" not in scorer.get("/metrics")[1]

    wrong = deployment.run("rules", "remove", "allow", *BLOCK[1:], status=1)
    assert "block @shop.example for everyone" in wrong.stderr
    deployment.run("rules", "remove", *BLOCK[1:])
    expect(deployment, "unsure", None, "untrained")
    assert "no such rule" in deployment.run("rules", "remove", *BLOCK, status=1).stderr


def test_score_and_replay_agree_with_the_service_also_after_redis_is_lost(trained, redis_url):
    plain = verdict(trained)
    trained.run("rules", "add", "never-junk", "--recipient", "<Abuse@acme.example>")
    trained.run("tenants", "set", "lenient", "--spam", 1)
    assert trained.lines("tenants", "set", "lenient", "--ham", 1) == [
        {"tenant": "lenient", "ham": 1, "spam": 1}
    ]
    for bad in ("--spam", 0.05), ("--ham", 2), ("--ham", "nan"):
        trained.run("tenants", "set", "other", *bad, status=2)
    expect(trained, "ham", None, None, tenant="lenient")
    rescued = verdict(trained, recipient=["other", "abuse@acme.example"])
    assert (outcome(plain), outcome(rescued)) == (("spam", None, None), ("ham", "rule", None))
    assert (rescued["score"], rescued["probabilities"]) == (plain["score"], plain["probabilities"])

    with redis.Redis.from_url(redis_url) as client:
        client.delete(key := f"{trained.settings.namespace}:catalog")
        eventually(lambda: client.hexists(key, "catalog") and client.hexists(key, "rules"))
        assert b"abuse" not in client.hget(key, "catalog")
    (scored,) = trained.lines("score", "-", "--recipient", "abuse@acme.example", stdin=MAIL)
    assert outcome(scored) == outcome(rescued)
    assert trained.lines("replay")[-2:] == trained.values("verdicts")[-2:]
    trained.run("tenants", "unset", "lenient")
    expect(trained, "spam", None, None, tenant="lenient")


def test_erased_rules_leave_kafka_and_no_export_brings_them_back(deployment, redis_url, tmp_path):
    deployment.start("learner")
    kept = {"action": "block", "sender": "@pests.example"}
    rules = [kept, kept | {"tenant": "clinic"}]
    lines = "\n".join(map(json.dumps, rules)).encode()
    deployment.run("rules", "import", "-", stdin=lines + b"\n{}", status=1)
    assert deployment.lines("rules", "import", "-", stdin=lines) == [{"imported": 2, "present": 0}]
    deployment.run("tenants", "set", "clinic", "--spam", 0.9)
    deployment.run("labels", "export", backup := tmp_path / "backup")

    at_once = {"cleanup.policy": "compact", "max.compaction.lag.ms": "100"}
    topic = ConfigResource(ConfigResourceType.TOPIC, deployment.settings.topic("models"), at_once)
    (erased,) = deployment.lines("labels", "erase", "--tenant", "clinic", "--yes")
    deployment.administer("alter_configs", [topic])
    assert (erased["rules_erased"], erased["model"]) == (2, None)
    with redis.Redis.from_url(redis_url) as client:
        assert b"clinic" not in client.hget(f"{deployment.settings.namespace}:catalog", "rules")
    assert deployment.lines("labels", "import", backup)[0]["rules_left_out"] == 2
    assert deployment.lines("rules", "list") == [kept]

    other = {"namespace": f"{deployment.settings.namespace}-2"}
    assert deployment.lines("labels", "import", backup, **other)[0]["rules_imported"] == 3
    assert deployment.lines("rules", "list", "--tenant", "clinic", **other) == rules[1:]
    assert deployment.lines("tenants", "list", **other) == [{"tenant": "clinic", "spam": 0.9}]
    eventually(lambda: "clinic" not in str(deployment.values("models")))


def test_restoring_a_lost_catalog_restores_the_rules(deployment):
    deployment.run("model", "rebuild", "default")
    deployment.run("model", "promote", "default")
    (rule,) = deployment.lines("rules", "add", *BLOCK)
    deployment.administer("delete_topics", [deployment.settings.topic("models")])
    deployment.run("model", "promote", "default")
    timed = sys.executable, "-X", "importtime", "-m", "hamstream"
    removed = deployment.run("rules", "remove", *BLOCK, "--json", program=timed)
    assert json.loads(removed.stdout) == rule
    assert "numba" not in removed.stderr
    assert deployment.lines("score", "-", stdin=MAIL)[0]["label"] == "unsure"


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (Selection(tenant="acme"), [0, 3]),
        (Selection(reporter="Ann@acme.example"), [0, 1]),
        (Selection(reporter="ann@acme.example", tenant="acme"), [0]),
        (Selection(address="Ann <ann@acme.example>"), [0, 1, 2]),
        (Selection(address="bob@shop.example"), []),
        (Selection(tenant="acme", before_ms=2**60), []),
    ],
)
def test_erasure_selects_the_rules_that_meet_all_that_is_given(selection, expected):
    values = [
        Rule("block", "@shop.example", "acme", "ann@acme.example"),
        Rule("never-junk", recipient="ann@acme.example"),
        Rule("allow", "ann@acme.example"),
        TenantThresholds("acme", 0.2),
    ]
    (book := RuleBook()).add([RuleChange.to(it) for it in values], 4)
    assert [values.index(it.value) for it in selection.rules(book)] == expected


def test_only_a_verdict_that_the_score_decided_is_self_learned():
    verdicts = [
        Verdict(i, "spam", 6.0, {}, "m", 1, Source("mail.events", 0, i), decided_by=decider)
        for i, decider in enumerate(["rule", None, "recipient"])
    ]
    chosen = decode_scored_verdicts(map(msgspec.msgpack.encode, verdicts), "mail.events")
    assert [it.source.offset for it in chosen] == [1]
