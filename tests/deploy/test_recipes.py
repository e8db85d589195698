"""docs/recipes.md: its Python as it is written, and the scripts that it installs."""

import os
import random
import re
import runpy
import subprocess
import sys

import pytest

from deploy.local import mailgen
from deploy.local.deployment import ROOT, eventually
from deploy.local.processes import HOST, free_port
from hamstream import Client, Retry
from tests.support.permissions import UNPRIVILEGED
from tests.support.topics import create_topic

CONFIG = ROOT / "config"
MAIL = mailgen.spam(random.Random(1))
LARGE = MAIL + b"x" * 2_000_000


def run(deployment, *command, stdin=b"", **settings):
    variables = deployment.environment(**settings) | {"REPORT_SPOOL": str(deployment.folder)}
    return subprocess.run(
        command, cwd=deployment.folder, env=variables, input=stdin, capture_output=True, timeout=60
    )


def spool(deployment, label, user, mail=MAIL):
    assert not run(deployment, CONFIG / "dovecot/spool-report", label, user, stdin=mail).returncode


def send_reports(deployment, *domain, **settings):
    script = CONFIG / "dovecot/send_reports.py"
    return run(deployment, *UNPRIVILEGED, sys.executable, script, ".", *domain, **settings)


def kafka_away():
    return {"kafka_brokers": f"{HOST}:{free_port()}", "kafka_timeout_seconds": 1}


def test_the_python_recipe_gets_a_verdict_and_teaches_the_model(deployment):
    page = (ROOT / "docs/recipes.md").read_text()
    (recipe,) = re.findall(r"```python\n(.*?)```", page, re.S)
    (deployment.folder / "mail.eml").write_bytes(MAIL)
    service = deployment.start()

    recipe = recipe.replace('"mail.', f'"{deployment.settings.namespace}.', 3)
    done = run(deployment, sys.executable, "-c", recipe)

    assert done.stdout.startswith(b"7c1e unsure "), done.stderr.decode()
    eventually(lambda: service.metric("feedback_total", outcome="learned") == 1)


@pytest.mark.parametrize(
    ("domain", "of_bare_login"),
    [([], ("bob", None)), (["Example.ORG"], ("bob@example.org", "example.org"))],
)
def test_a_reports_tenant_is_its_mailboxs_domain(deployment, domain, of_bare_login):
    spool(deployment, "spam", "Ann@Example.COM")
    spool(deployment, "spam", "bob")

    assert send_reports(deployment, *domain).returncode == 0

    sent = {(it["reporter"], it.get("tenant")) for it in deployment.values("feedback")}
    assert sent == {("Ann@Example.COM", "example.com"), of_bare_login}


def test_dovecots_reports_outlast_an_outage_and_arrive_in_order(deployment):
    user = "--help $(exit 1) %s 'ü'"
    spool(deployment, "spam", user)
    spool(deployment, "ham", user)

    failed = send_reports(deployment, **kafka_away())
    assert failed.returncode == 1
    assert failed.stderr.startswith(b"reports stay in the spool")

    assert send_reports(deployment).returncode == 0
    assert deployment.values("feedback") == [
        {"label": label, "raw": MAIL, "reporter": user} for label in ("spam", "ham")
    ]
    assert list(deployment.folder.iterdir()) == []


def test_a_login_cannot_take_the_name_that_the_model_trusts(deployment):
    spool(deployment, "ham", "training")
    assert send_reports(deployment).returncode == 0
    assert deployment.values("feedback")[0]["reporter"] == "training (user)"


def test_a_broken_report_is_set_aside_and_holds_up_no_other(deployment):
    (deployment.folder / "0.report").write_bytes(b"")
    spool(deployment, "spam", "user-17")

    done = send_reports(deployment)

    assert done.returncode == 1
    assert b"0.refused" in done.stderr
    assert [path.name for path in deployment.folder.iterdir()] == ["0.refused"]
    assert [it["reporter"] for it in deployment.values("feedback")] == ["user-17"]


def test_no_kind_of_bad_report_holds_up_the_others_or_is_lost(deployment):
    create_topic(deployment, "feedback", {"max.message.bytes": "1000000"})
    folder = deployment.folder
    (folder / "01.report").write_bytes(b"spam\nlarge\n" + LARGE)
    (folder / "02.report").mkdir()
    os.mkfifo(folder / "03.report")
    (folder / "04.report").touch(0)
    spool(deployment, "spam", "user-17")

    done = send_reports(deployment)

    left = ["01.refused", "02.refused", "03.refused", "04.report"]
    assert done.returncode == 1
    assert [line.partition(": ")[0] for line in done.stderr.decode().splitlines()] == left
    assert sorted(path.name for path in folder.iterdir()) == left
    assert [it["reporter"] for it in deployment.values("feedback")] == ["user-17"]


def test_nothing_is_sent_from_a_spool_that_cannot_be_emptied(deployment):
    spool(deployment, "spam", "user-17")
    deployment.folder.chmod(0o500)
    assert send_reports(deployment).stderr.startswith(b"reports stay in the spool")
    assert deployment.records("feedback") == []


async def test_reports_pass_one_that_vanished_or_timed_out_but_not_its_correction(
    tmp_path, monkeypatch
):
    reports = [tmp_path / f"{n}.report" for n in range(4)]
    reports[1].write_bytes(b"spam\nann\n" + LARGE)
    reports[2].write_bytes(b"ham\nann\n" + LARGE)
    reports[3].write_bytes(b"spam\nann\n" + MAIL)
    failures = [Retry("Kafka did not answer")]

    async def fail_once(*arguments):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(Client, "send_feedback", fail_once)
    assert await runpy.run_path(CONFIG / "dovecot/send_reports.py")["send"](reports) == 1
    assert sorted(tmp_path.iterdir()) == reports[1:3]
