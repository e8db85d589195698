"""The recipes of docs/recipes.md, on real Postfix and Dovecot: `deploy/dev mail-loop`."""

import email
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from deploy.local import mailgen
from deploy.local.deployment import ROOT, Deployment, eventually
from deploy.local.processes import HOST, free_port
from deploy.local.servers import Kafka, Redis
from tests.conftest import SETTINGS
from tests.mail_loop.postfix import Postfix
from tests.support.dovecot import Dovecot

CONFIG = ROOT / "config"
_DELIVERY = """\
protocols = imap lmtp
service lmtp {{
  inet_listener lmtp {{
    address = {host}
    port = {lmtp}
  }}
}}
service auth {{
  inet_listener auth {{
    address = {host}
    port = {auth}
  }}
}}
disable_plaintext_auth = no
postmaster_address = postmaster@example.org
namespace inbox {{
  mailbox Junk {{
    special_use = \\Junk
    auto = create
  }}
}}
"""
_seeds = itertools.count(100)


def install_recipe(dovecot):
    """Its files, with the server's folder in place of the system's."""
    scripts, spool = dovecot.folder / "hamstream", dovecot.folder / "spool"
    shutil.copytree(CONFIG / "dovecot", scripts)
    spool.mkdir()
    for folder in scripts, spool:
        os.chown(folder, dovecot.user.pw_uid, dovecot.user.pw_gid)
    saver = scripts / "spool-report"
    saver.write_text(saver.read_text().replace("/var/spool/hamstream", str(spool)))
    recipe = (scripts / "2.3/95-hamstream.conf").read_text()
    ports = {name: dovecot.port_for(name) for name in ("lmtp", "auth")}
    dovecot.config = _DELIVERY.format(host=HOST, **ports)
    dovecot.config += recipe.replace("/etc/dovecot/hamstream", str(scripts))
    return spool


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port, dovecot = tmp_path_factory.mktemp("site"), free_port(), Dovecot()
    spool = install_recipe(dovecot)
    recipe = (CONFIG / "postfix/hamstream.cf").read_text().replace("9465", str(port))
    with (
        Kafka(folder / "kafka") as kafka,
        Redis(folder / "redis") as redis,
        Deployment(kafka.address, redis.url, "mail", folder, milter_port=port, **SETTINGS) as ours,
        dovecot,
        Postfix(recipe, dovecot.port_for("lmtp"), dovecot.port_for("auth")) as postfix,
    ):
        ours.start()
        ours.run("train", "--index", mailgen.write_corpus(folder / "corpus", 1000, seed=1))
        ours.wait_for_scorer()
        yield SimpleNamespace(
            kafka=kafka, redis=redis, ours=ours, dovecot=dovecot, postfix=postfix, spool=spool
        )


def new(kind, headers=b""):
    return headers + getattr(mailgen, kind)(random.Random(next(_seeds)))


def deliver(site, raw, user, address=None, login=None):
    """The folder that it lands in, and the mail as it lies there."""
    maildir = site.dovecot.maildir(user)
    before = set(maildir.glob("**/new/*"))
    site.postfix.send(raw, address or user, login)
    (path,) = eventually(lambda: set(maildir.glob("**/new/*")) - before, 30)
    return "Junk" if ".Junk" in path.parts else "INBOX", email.message_from_bytes(path.read_bytes())


def move_last(site, user, source, target):
    with site.dovecot.client(user) as imap:
        imap.select(source)
        assert imap.uid("MOVE", imap.uid("SEARCH", "ALL")[1][0].split()[-1], target)[0] == "OK"


def run_cron(site):
    """Returns the labels that the model has then learned from people."""
    service, count = site.ours.services[-1], len(list(site.spool.iterdir()))
    before = service.metric("feedback_total")
    script = CONFIG / "dovecot/send_reports.py"
    subprocess.run([sys.executable, script, site.spool], env=site.ours.environment(), check=True)
    eventually(lambda: service.metric("feedback_total") == before + count)
    site.ours.wait_for_scorer()
    return [(it["label"], it["reporter"]) for it in site.ours.values("labels")[1000:]]


def test_spam_lands_in_junk_and_that_is_no_label(site):
    forged = b"X-Spam-Flag: NO\r\nX-Hamstream-Id: 1\r\nx-spam-flag : NO\r\nX-Hamstream-Other: 1\r\n"
    folder, spam = deliver(site, new("spam", forged), "ann@example.org")
    assert (folder, spam.get_all("X-Spam-Flag"), spam["X-Hamstream-Other"]) == (
        "Junk",
        ["YES"],
        None,
    )
    (verdict,) = site.ours.verdicts(spam.get_all("X-Hamstream-Id"))
    assert (verdict["label"], verdict["recipient"]) == ("spam", "ann@example.org")
    assert verdict["meta"]["queue_id"] in spam.get_all("Received")[1]

    folder, ham = deliver(site, new("ham", b"X-Spam-Flag: YES\r\n"), "ann@example.org")
    assert (folder, ham["X-Hamstream-Verdict"]) == ("INBOX", "ham")
    assert run_cron(site) == []


def test_a_rescue_over_imap_teaches_and_so_does_junking(site):
    user, sender = "bob@example.org", b"From: offers@shop.example\r\n"
    folder, junked = deliver(site, new("spam", sender), user)
    assert folder == "Junk"

    move_last(site, user, "Junk", "INBOX")

    assert run_cron(site) == [("ham", user)]
    folder, mail = deliver(site, new("spam", sender), user, "Bob+shop@Example.org")
    assert (folder, mail["X-Hamstream-Verdict"]) == ("INBOX", "ham (decided by recipient)")
    assert deliver(site, new("spam", sender), "ann@example.org")[0] == "Junk"

    move_last(site, user, "INBOX", "Junk")

    assert run_cron(site) == [("ham", user), ("spam", user)]
    site.ours.run("feedback", "forget", "--id", junked["X-Hamstream-Id"], "--reporter", user)
    eventually(lambda: site.ours.services[0].metric("feedback_total", outcome="forgotten"))


def test_a_logged_in_users_mail_is_not_judged(site):
    login = "ann@example.org", site.dovecot.password
    folder, mail = deliver(site, new("spam"), "bob@example.org", login=login)
    assert (folder, mail["X-Hamstream-Verdict"]) == ("INBOX", None)


def deliver_on_time(site, kind):
    """Postfix would try a deferred mail again after minutes, and wait as long for a milter."""
    start = time.monotonic()
    folder, mail = deliver(site, new(kind), "ann@example.org")
    print(f"{kind} reached {folder} in {time.monotonic() - start:.2f} s")
    return folder, mail["X-Hamstream-Id"]


@pytest.mark.parametrize("server", ["redis", "kafka"])
def test_mail_is_still_filed_with_a_server_down(site, server):
    getattr(site, server).kill()
    folders, ids = zip(deliver_on_time(site, "ham"), deliver_on_time(site, "spam"), strict=True)
    getattr(site, server).start()

    assert folders == ("INBOX", "Junk")
    assert [it["label"] for it in site.ours.verdicts(ids)] == ["ham", "spam"]


def test_good_mail_arrives_with_hamstream_frozen_or_down(site):
    service = site.ours.services[0]
    service.process.send_signal(signal.SIGSTOP)
    assert deliver_on_time(site, "ham") == ("INBOX", None)
    service.kill()
    assert deliver(site, new("ham", b"X-Spam-Flag: YES\r\n"), "ann@example.org")[0] == "INBOX"
    assert deliver_on_time(site, "ham") == ("INBOX", None)
