"""Every job and command runs with exactly the rights that `doctor` lists, and no others.

Those include no INFO, CONFIG or DescribeConfigs, so these servers also hide their settings.
"""

import itertools
import random
import shlex

import pytest
from aiokafka.admin import NewTopic
from aiokafka.protocol.admin import CreateAclsRequest

from deploy.local import mailgen
from deploy.local.deployment import ROOT, Deployment, eventually
from deploy.local.servers import Redis
from hamstream.admin.rights import NEEDS, kafka_grants, redis_rules
from hamstream.cli.group import cli
from hamstream.kafka.diagnostics import OPERATIONS
from hamstream.settings import Settings
from tests.support.secure import PASSWORD, PLAIN_USERS, admin

USERS = dict(zip(NEEDS, PLAIN_USERS, strict=False))
PRIVATE = "xylophone"  # stands in every mail, label and broken record
LACKING = "error", "rights"
KINDS, LITERAL, ALLOW = {"topic": 2, "group": 3}, 3, 3


class Administrator:
    """Does what `doctor` asks for."""

    def __init__(self, deployment, redis):
        self._deployment, self._redis = deployment, redis

    def obey(self, command):
        program, *words = shlex.split(command)
        pairs = list(itertools.pairwise(words))
        given = dict(pairs)
        if program == "redis-cli":
            self._redis.execute_command(*words)
        elif program == "kafka-topics.sh":
            configs = dict(value.split("=") for flag, value in pairs if flag == "--config")
            sizes = int(given["--partitions"]), int(given["--replication-factor"])
            topic = NewTopic(given["--topic"], *sizes, None, configs)
            self._deployment.administer("create_topics", [topic])
        else:
            assert program == "kafka-acls.sh"
            for flag, name in pairs:
                if flag in ("--topic", "--group"):
                    self.grant(given["--allow-principal"], flag[2:], name, given["--operation"])

    def grant(self, principal, kind, name, operation):
        rule = KINDS[kind], name, LITERAL, principal, "*", OPERATIONS[operation], ALLOW
        reply = self._deployment.administer("_send_request", CreateAclsRequest(*rule))
        assert reply.creation_responses[0][0] == 0


@pytest.fixture
def redis(tmp_path):
    """Each user may log in, and no more."""
    server = Redis(tmp_path / "redis", "--requirepass", "root")
    with server, admin(server, password="root") as client:
        for user in USERS.values():
            client.execute_command("ACL SETUSER", user, "on", f">{PASSWORD}")
        yield server, client


def test_all_works_with_the_least_rights(secure_kafka, redis, namespace, tmp_path, invoke):
    server, client = redis
    (tmp_path / "password").write_text(PASSWORD)
    used = set()

    def login(command):
        used.add(command)
        found = secure_kafka.settings("SASL", "PLAIN", USERS[command])
        del found["kafka_password"]
        return found | {
            "kafka_password_file": tmp_path / "password",
            "redis_url": f"redis://{USERS[command]}:{PASSWORD}@{server.address}/1",
        }

    def run(command, *arguments, **options):
        return invoke(deployment, *arguments, **options, **login(command))

    def doctor(role):
        return run(f"run {role}", "doctor", role, check=False)[0]

    root_url = f"redis://:root@{server.address}/1"
    given = {"model_max_tokens": 10_000, "log_level": "debug"}
    with Deployment(secure_kafka.address, root_url, namespace, tmp_path, **given) as deployment:
        administrator = Administrator(deployment, client)
        for listed in invoke(deployment, "doctor", "--rights"):
            if not listed["command"].startswith("run "):
                user = USERS[listed["command"]]
                client.execute_command("ACL SETUSER", user, *listed["redis"])
                for grant in listed["kafka"]:
                    administrator.grant(f"User:{user}", **grant)
        for role in ("learner", "scorer"):
            refused = doctor(role)
            assert not refused["ok"]
            for finding in refused["findings"]:
                for command in finding["commands"]:
                    administrator.obey(command)
            eventually(lambda role=role: doctor(role)["ok"])
        hidden = {it["subject"] for it in doctor("learner")["findings"] if it["level"] == "unknown"}
        assert {"Redis", f"{namespace}.labels"} <= hidden
        as_learner = run("run scorer", "doctor", "learner", check=False)[0]["findings"]
        lacking = [it["subject"] for it in as_learner if (it["level"], it["check"]) == LACKING]
        assert lacking == ["Kafka", "Redis"]

        client.acl_log_reset()
        scorer = deployment.start("scorer", ready=False, **login("run scorer"))
        learner = deployment.start("learner", **login("run learner"))
        scorer.wait_ready()
        learn_and_score(deployment, run, tmp_path)
        use_the_other_commands(deployment, run, tmp_path)

        assert used == NEEDS.keys()
        assert {entry["object"] for entry in client.acl_log(100)} == {"info"}
        for service in (scorer, learner):
            shown = service.log + service.get("/metrics")[1]
            assert "dead letter" in shown
            assert not [word for word in (PASSWORD, PRIVATE, "refused us") if word in shown]
            assert service.stop() == 0


def learn_and_score(deployment, run, folder):
    mail = folder / "mail"
    mail.write_bytes(f"X-Note: {PRIVATE}\n".encode() + mailgen.campaign(random.Random(1)))
    run("feedback --wait, train", "train", "--index", mailgen.write_corpus(folder, 6, seed=1))
    deployment.wait_for_scorer(6)
    run("send", "send", "--id", PRIVATE, mail)
    (before,) = run("tail", "tail", "--since", "1h", "--limit", 1)
    by_id = "--id", PRIVATE, "--reporter", PRIVATE, "--wait"
    assert run("feedback --wait, train", "feedback", "ham", *by_id)[0]["outcome"] == "learned"
    assert run("feedback --wait, train", "feedback", "spam", *by_id)[0]["outcome"] == "relabelled"
    run("feedback", "feedback", "spam", mail)
    deployment.wait_for_scorer(9)
    run("send", "send", "--id", "again", mail)
    (after,) = deployment.verdicts(["again"])
    assert after["score"] > before["score"]
    assert run("score, model list, show, words", "score", mail)[0]["score"] == after["score"]
    (explained,) = run("explain", "explain", PRIVATE)
    assert (len(explained["reports"]), explained["notes"]) == (3, [])
    assert run("quality", "quality")[0]["reports_joined"] == 2
    eventually(lambda: deployment.services[1].metric("reports_total") == 2)


def use_the_other_commands(deployment, run, folder):
    deployment.produce("events", [b'{"raw": ' + PRIVATE.encode()])
    deployment.produce("feedback", [{"label": PRIVATE, "text": PRIVATE}])
    deployment.values("dead", at_least=2)
    assert len(run("dead-letters list", "dead-letters", "list")) == 2
    assert run("dead-letters retry", "dead-letters", "retry")[0]["retried"] == 2
    (status,) = run("status", "status")
    assert [job["members"] for job in status["jobs"]] == [1, 1, 1, 1]

    changing, looking = "model rebuild, promote, drop", "score, model list, show, words"
    (rebuilt,) = run(changing, "model", "rebuild", "second")
    assert rebuilt["digest"] == run(looking, "model", "show")[0]["digest"]
    run("replay", "replay", "--compare", "default", "second")
    run("replay", "replay", "--changed")
    run(changing, "model", "promote", "second")
    run(changing, "model", "drop", "default")
    assert [model["name"] for model in run(looking, "model", "list")] == ["second"]
    run(looking, "model", "words", "hello")

    run("rules, tenants", "rules", "add", "never-junk", "--recipient", PRIVATE)
    run("rules, tenants", "tenants", "set", PRIVATE, "--spam", 0.9)
    assert len(run("labels reporters, export", "labels", "reporters")) == 3
    run("labels reporters, export", "labels", "export", folder / "export")
    assert run("labels import", "labels", "import", folder / "export")[0]["present"] == 9
    (erasure,) = run("labels erase", "labels", "erase", "--reporter", PRIVATE, "--yes")
    assert (erasure["erased"], erasure["rules_erased"]) == (2, 1)
    scorer = deployment.services[0]
    eventually(lambda: scorer.metric("model_info", job_name="scorer", model=erasure["model"]))


def test_a_scorer_is_given_no_right_to_write_to_redis():
    rules = redis_rules(Settings(), NEEDS["run scorer"])
    assert rules == ["%R~mail:catalog", "%R~{mail:*", "+get", "+hget", "+hgetall", "+xread"]


def test_every_command_that_needs_a_server_has_its_rights_listed():
    listed = {part.split()[0] for command in NEEDS for part in command.split(", ")}
    assert set(cli.list_commands(None)) - listed == {"tokens", "evaluate", "doctor"}


def test_the_docs_list_these_rights():
    def cell(grants, kind, operation):
        names = [it.name for it in grants if (it.kind, it.operation) == (kind, operation)]
        return ", ".join(name.removeprefix("mail.") for name in names)

    columns = [("topic", "Read"), ("topic", "Write"), ("topic", "Describe")]
    columns += [("group", "Read"), ("group", "Describe")]
    kafka, redis = [], []
    for command, needs in NEEDS.items():
        if grants := kafka_grants(Settings(), needs):
            kafka.append([f"`{command}`", *(cell(grants, *column) for column in columns)])
        if rules := redis_rules(Settings(), needs):
            redis.append([f"`{command}`", "`" + " ".join(rules).replace("|", "\\|") + "`"])
    page = (ROOT / "docs/security.md").read_text()
    for rows in (kafka, redis):
        table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        assert f"--- |\n{table}\n" in page, f"docs/security.md must have these rows:\n{table}"
