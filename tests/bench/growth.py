"""Each feature through its interface, at a usual size and at ten times that.

A part yields the feature, what grows with its usual amount, and the CPU-seconds of one use.
"""

import base64
import contextlib
import gzip
import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

import msgspec

from deploy.local import mailgen
from deploy.local.processes import HOST, free_port
from hamstream import Classifier
from hamstream.client import encode_label, encode_mail
from tests.bench.commands import _run
from tests.bench.rig import cpu_seconds, row, table
from tests.mail.test_reports import RFC822, arf, multipart, wrapped
from tests.support import reporting
from tests.support.doors import Milter, mail_packets, post
from tests.support.dovecot import Dovecot

HAMS = [mailgen.ham(random.Random(seed)) for seed in range(500)]
SPAM = mailgen.spam(random.Random(1))
TOKEN = "a-token-for-the-benchmark"
LEAST_SECONDS = 0.3  # for which a quick use is repeated


def growth(rig, corpus, heavy):
    table("Growth, ms of CPU", "feature", "what grows", "usual", "ten times", "ratio")
    usual, large = (list(_measure(rig, times)) for times in (1, 10))
    for (*names, a), (*_, b) in zip(usual, large, strict=True):
        row(*names, *(f"{1000 * it:,.{2 * (it < 0.1)}f}" for it in (a, b)), f"{b / a:.1f}")


def _measure(rig, times):
    (token := rig.folder / "token").write_text(TOKEN)
    doors = {"http_port": free_port(), "milter_port": free_port(), "http_token_file": token}
    others = {"authentication_servers": "mx.example.org", "self_learning_per_day": 0}
    with rig.deployment(**doors, **others) as ours:
        service, spams = ours.start(), (mailgen.spam(random.Random(n)) for n in range(len(HAMS)))
        values = (
            encode_label(label, raw=raw, reporter="training")
            for ham, spam in zip(HAMS, spams, strict=True)
            for label, raw in (("ham", ham), ("spam", spam))
        )
        rig.drain(ours, service, "feedback", values, "learner")
        for part in PARTS:
            yield from part(rig, ours, service, times)


def _padding(seed, kilobytes):
    return base64.encodebytes(random.Random(seed).randbytes(740 * kilobytes)) if kilobytes else b""


def _mail(number, kilobytes=0):
    ham = HAMS[number % len(HAMS)]
    return b"Message-ID: <%d@example.org>\n%b%b" % (number, ham, _padding(number, kilobytes))


def _each(clock, use):
    use()
    before, until, count = clock(), time.monotonic() + LEAST_SECONDS, 0
    while time.monotonic() < until:
        use()
        count += 1
    return (clock() - before) / count


def _cpu(rig, ours, *command):
    return _run(rig, ours, *command)[0]


def _doors(rig, ours, service, times):
    """The whole service, with what it does about a mail after the answer."""
    http, milter = ours.settings.http.port, ours.settings.milter.port

    def once_idle():
        before, now = 0, cpu_seconds(service.process.pid)
        while now - before > 0.015:
            time.sleep(0.3)  # longer than answered mail waits to be published
            before, now = now, cpu_seconds(service.process.pid)
        return now

    def by_http(path, value):
        def use():
            assert post(http, path, value, TOKEN)[0] in (200, 202)

        return _each(once_idle, use)

    def by_milter(raw, names=("ann@example.org",)):
        packets = b"".join(mail_packets(raw, [f"<{it}>".encode() for it in names]))

        def use():
            with Milter(milter) as connection:
                assert connection.finish(packets).headers["X-Spam-Flag"] == "YES"

        return _each(once_idle, use)

    users = [f"user-{n}@example.org" for n in range(100 * times)]
    large = SPAM + _padding(0, 500 * times)
    headed = b"X-Note: a few words\n" * 50 * times + SPAM
    for what, raw in ("500 kB of mail", large), ("50 headers", headed):
        yield "`/check`", what, by_http("/check", raw)
        yield "`/feedback`", what, by_http("/feedback", encode_label("spam", raw=raw))
        yield "milter", what, by_milter(raw)
    yield "`/check`", "100 recipients", by_http("/check", encode_mail(SPAM, recipient=users))
    yield "milter", "100 recipients", by_milter(SPAM, users)
    tenants = [f"ann@{n}.example" for n in range(10 * times)]
    yield "milter", "10 tenants of a spam", by_milter(SPAM, tenants)
    yield "milter", "those, and its 500 kB", by_milter(large, tenants)
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(30 * times) as pool:
        connections = [stack.enter_context(Milter(milter)) for _ in range(30 * times)]
        packets = b"".join(mail_packets(SPAM))
        each = _each(once_idle, lambda: list(pool.map(lambda it: it.finish(packets), connections)))
        yield "milter", "30 connections, a mail on each", each
        each = _each(
            once_idle, lambda: list(pool.map(partial(post, http, "/check"), HAMS[: 30 * times]))
        )
        yield "`/check`", "30 connections, a mail on each", each

    with Classifier(ours.settings) as classifier:
        for what, use in {
            "500 kB of mail": partial(classifier.classify, large),
            "100 mails at once": partial(classifier.classify_many, HAMS[:100] * times),
            "100 recipients": partial(classifier.classify, SPAM, recipient=users),
        }.items():
            yield "`Classifier`", what, _each(time.process_time, use)


def _wrappers(rig, ours, service, times):
    raw = b"From: offers@example.org\n" + _mail(1, 6200 * times)
    for name, wrapper in ("ARF", arf(mail=RFC822 + raw)), ("SpamAssassin", wrapped(raw)):
        values = [encode_label("spam", raw=wrapper, reporter="ann")] * 3
        cost = rig.drain(ours, service, "feedback", values, "learner")
        yield f"intake, {name} report", "6 MiB", 1 / cost.rate
    (file := rig.folder / "forwarded").write_bytes(multipart(RFC822 + raw))
    seconds = _cpu(rig, ours, "feedback", "spam", "--forwarded", file, "--wait")
    yield "`feedback --forwarded`", "6 MiB", seconds


def _rules(rig, ours, service, times):
    def rule(n):
        return {"action": "allow", "sender": f"@{n}.example", "tenant": f"tenant-{n % 100}"}

    def event(n):
        head = (
            f"Authentication-Results: mx.example.org; spf=pass smtp.mailfrom=a@{n}.example;\n"
            f" dkim=pass (2048-bit key) header.d={n}.example header.s=mail;\n"
            f" dmarc=pass (p=reject) header.from={n}.example\nFrom: a@{n}.example\n"
        )
        return encode_mail(head.encode() + SPAM, id=n, tenant=rule(n)["tenant"])

    count, what, file = 20_000 * times, "20,000 rules", rig.folder / "rules"
    file.write_text("".join(f"{json.dumps(rule(n))}\n" for n in range(count)))
    with rig.timed(1, service) as cost:
        yield "`rules import`", what, _cpu(rig, ours, "rules", "import", file)
        time.sleep(1)
    yield "the service, meanwhile", what, cost[0].service
    hams = service.metric("verdicts_total", label="ham")
    cost = rig.drain(ours, service, "events", map(event, range(0, count, 2 * times)), "indexer")
    yield "10,000 mails that they allow", what, cost.service
    assert service.metric("verdicts_total", label="ham") == hams + 10_000
    service.stop()
    for name, *words in (
        ("add", "block", "--sender=@a.example"),
        ("remove", "--sender=@a.example"),
        ("list",),
    ):
        yield f"`rules {name}`", what, _cpu(rig, ours, "rules", name, *words)
    yield "`explain`", what, _cpu(rig, ours, "explain", 0)
    yield "a scorer's start", what, cpu_seconds(ours.start("scorer").process.pid)


def _reports(rig, ours, service, times):
    def report(n):
        """By id, with the mail and its header, and with the bare mail, in turn."""
        forms = {"id": str(n)}, {"raw": reporting.mailbox_copy(_mail(n), n)}, {"raw": _mail(n)}
        return encode_label("spam", reporter=f"user-{n % 997}", **forms[n % 3])

    training = msgspec.msgpack.decode(ours.records("labels")[0].value)
    for _ in range(times):
        reporting.publish(ours, "labels", [training] * 5000)
    numbers = range(1, 1 + 10_000 * times)
    events = (encode_mail(_mail(n), id=str(n), tenant=f"tenant-{n % 50}") for n in numbers)
    rig.drain(ours, service, "events", events, "indexer")
    rig.drain(ours, service, "feedback", map(report, numbers[::50]), "learner")
    what = "10,000 mails, 200 reports and 5,000 other labels"
    yield "`explain`", what, _cpu(rig, ours, "explain", 1)
    yield "`quality`", what, _cpu(rig, ours, "quality")

    since, users = datetime.now(UTC).isoformat(), [f"user-{n}" for n in range(1000 * times)]
    copies = (encode_mail(SPAM, id=it, recipient=it) for it in users)
    rig.drain(ours, service, "events", copies, "indexer")
    reports = (encode_label("spam", raw=SPAM, reporter=it) for it in users[::20])
    rig.drain(ours, service, "feedback", reports, "learner")
    what = "1,000 copies of a mail, and 50 reports"
    yield "`explain`", what, _cpu(rig, ours, "explain", users[0])
    yield "`quality --since`", what, _cpu(rig, ours, "quality", "--since", since)


def _training(rig, ours, service, times):
    """The command alone. Dovecot and the learner are not counted."""
    many = [_mail(n) for n in range(2000 * times)]
    large = [_mail(n, 500 * times) for n in range(10)]
    accounts = {
        "2,000 mails": [many],
        "30 folders": [[it] for it in many[: 30 * times]],
        "500 kB a mail": [large],
    }
    with Dovecot() as server:
        (password := rig.folder / "password").write_text(server.password)
        login = "--password-file", password, "--ca-file", server.certificates.ca
        for user, (what, folders) in enumerate(accounts.items()):
            _fill(server, f"user-{user}", folders)
            url = f"imaps://user-{user}@{HOST}:{server.tls_port}"
            yield "`train`, IMAP", what, _cpu(rig, ours, "train", "--mailbox", url, *login)
    for what, raws in ("2,000 mails", many), ("500 kB a mail", large):
        mbox = b"".join(b"From ann Mon Jan  4 10:00:00 2027\n%b\n" % it for it in raws)
        (file := rig.folder / "mbox.gz").write_bytes(gzip.compress(mbox, 1))
        yield "`train`, mbox.gz", what, _cpu(rig, ours, "train", "--ham", file)


def _fill(server, user, folders):
    """Writes a Maildir, which is far quicker than IMAP's APPEND."""
    for number, raws in enumerate(folders):
        (folder := server.maildir(user) / f".folder-{number}" / "cur").mkdir(parents=True)
        for n, raw in enumerate(raws):
            (folder / f"{n}:2,S").write_bytes(raw)
    for folder, _, _ in os.walk(server.maildir(user).parent):
        os.chown(folder, server.user.pw_uid, server.user.pw_gid)


PARTS = _reports, _wrappers, _doors, _training, _rules  # the last stops the service
