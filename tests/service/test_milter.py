import contextlib
import email
import email.policy
import random
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deploy.local import mailgen
from deploy.local.deployment import eventually
from deploy.local.processes import HOST, free_port
from hamstream.mail.mime import parse_with_fingerprints
from hamstream.mail.records import Clue, Verdict
from hamstream.mail.tokens import tokenize
from hamstream.service.doors.envelope import mailbox_of
from hamstream.service.doors.marks import headers_of
from hamstream.service.doors.milter_protocol import PacketReader
from tests.faults.variants import BUG, program
from tests.support.doors import ALL_OPTIONS, Milter, mail_packets, offer, packet, post

HAM, SPAM = mailgen.ham(random.Random(5)), mailgen.spam(random.Random(5))
FORGED = b"X-Spam-Flag: NO\r\nx-hamstream-id: 1\r\nX-SPAM-FLAG: NO\r\nX-Spam-Flagged: kept\r\n"
REMOVED = [("x-spam-flag", 2), ("x-spam-flag", 1), ("x-hamstream-id", 1)]


def check(port, raw, **envelope):
    with Milter(port) as milter:
        return milter.check(raw, **envelope)


def event_of(site, reply):
    (verdict,) = site.verdicts([reply.headers["X-Hamstream-Id"]])
    return next(it for it in site.values("events") if it["id"] == verdict["id"]), verdict


@pytest.mark.parametrize("options", [ALL_OPTIONS, 0], ids=["version 6", "version 2"])
def test_each_mail_is_marked_and_its_one_verdict_equals_the_marks(site, options):
    with Milter(site.milter, options) as milter:
        replies = [milter.check(raw) for raw in (SPAM, HAM)]

    assert [it.headers["X-Spam-Flag"] for it in replies] == ["YES", "NO"]
    for reply in replies:
        event, verdict = event_of(site, reply)
        assert reply.action == b"c"
        assert reply.headers["X-Hamstream-Verdict"] == verdict["label"]
        assert reply.headers["X-Hamstream-Score"] == f"{verdict['score']:+.1f}"
        assert len(reply.headers["X-Hamstream-Clues"].split(",\n\t")) == 10
        assert "clues" not in verdict
        assert [it["id"] for it in site.values("verdicts")].count(event["id"]) == 1
        assert (event["tenant"], event["recipient"]) == ("example.org", "ann@example.org")
        assert event["meta"] == {"queue_id": "4Xq1"}


def test_the_event_is_the_same_mail_as_the_mailboxs_copy(site):
    reply = check(site.milter, SPAM)
    added = "".join(f"{name}: {value}\n" for name, value in reply.headers.items()).encode()
    received = (
        b"Received: from relay.example.net (relay.example.net [192.0.2.7])\n"
        b"\tby mx.example.org (Postfix) with ESMTP id 4Xq1; Mon, 4 Jan 2027 10:00:00 +0000\n"
    )
    copies = event_of(site, reply)[0]["raw"], added + received + SPAM

    mails, fingerprints = parse_with_fingerprints(copies)

    assert fingerprints[0] == fingerprints[1]
    assert tokenize(mails).of(0).hashes.tolist() == tokenize(mails).of(1).hashes.tolist()


def test_explain_has_the_clues_that_were_in_the_mail(site):
    marks = check(site.milter, SPAM).headers
    site.verdicts([marks["X-Hamstream-Id"]])
    (explained,) = site.lines("explain", marks["X-Hamstream-Id"])
    *clues, _ = explained["given"]["verdict"]["clues"]
    weights = [it.split()[0] for it in marks["X-Hamstream-Clues"].split("\n")]
    assert [f"{it['weight']:+.1f}" for it in clues] == weights


def test_forged_marks_are_removed(site):
    reply = check(site.milter, FORGED + SPAM)
    assert (reply.removed, reply.headers["X-Spam-Flag"]) == (REMOVED, "YES")
    raw = event_of(site, reply)[0]["raw"]
    assert b"X-Spam-Flagged" in raw
    assert b"x-hamstream-id" not in raw


def test_a_logged_in_users_mail_is_not_judged_but_the_next_one_is(site):
    with Milter(site.milter) as milter:
        assert milter.check(FORGED + SPAM, login=b"ann") == (b"c", {}, REMOVED)
        assert milter.check(SPAM).headers["X-Spam-Flag"] == "YES"


def test_an_aborted_mail_leaves_nothing_to_the_next(site):
    with Milter(site.milter) as milter:
        aborted = mail_packets(FORGED + SPAM, [b"<bob@example.com>"], login=b"bob")[:-1]
        milter.socket.sendall(b"".join(aborted) + packet(b"A"))
        reply = milter.check(HAM)
    assert (reply.removed, event_of(site, reply)[0]["recipient"]) == ([], "ann@example.org")


def test_a_mail_for_several_tenants_gets_the_mildest_verdict_once(site):
    site.run("rules", "add", "never-junk", "--recipient", "abuse@example.com")
    recipients = [b"<ann@example.org>", b"<Abuse+x@Example.COM>", b"<bob@example.com>"]

    def passed():
        reply = check(site.milter, SPAM, recipients=recipients)
        return reply.headers["X-Spam-Flag"] == "NO" and reply

    event, verdict = event_of(site, reply := eventually(passed))
    assert reply.headers["X-Hamstream-Verdict"] == "ham (decided by rule)"
    assert event["recipient"] == ["abuse@example.com", "bob@example.com"]
    assert (verdict["label"], verdict["tenant"]) == ("ham", "example.com")


def test_options_reject_junk_and_judge_users_and_a_bug_lets_only_its_mail_pass(site):
    port = free_port()
    options = {"milter_reject_score": 1, "milter_judge_authenticated": True}
    service = site.start("scorer", program=program("fragile"), milter_port=port, **options)
    with Milter(port) as milter:
        assert milter.check(SPAM, login=b"ann").action.startswith(b"y550 5.7.1 Rejected as spam")
        assert milter.check(BUG + b": 1\r\n" + FORGED + SPAM) == (b"c", {}, REMOVED)
        assert milter.check(HAM).headers["X-Spam-Flag"] == "NO"
    assert service.metric("door_mails_total", outcome="internal_error") == 1
    assert service.stop() == 0


def test_past_the_deadline_mail_passes_unmarked_and_connections_are_bounded(site):
    port = free_port()
    options = {"milter_deadline_seconds": 1e-9, "milter_max_connections": 1}
    service = site.start("scorer", milter_port=port, **options)
    with Milter(port) as milter:
        assert milter.check(FORGED + SPAM) == (b"c", {}, REMOVED)
        with pytest.raises(ConnectionError):
            Milter(port)
    assert service.metric("door_mails_total", door="milter", outcome="too_late") == 1
    assert service.stop() == 0


@pytest.mark.parametrize(
    "sent", [b"GET / HTTP/1.1\r\n\r\n", packet(b"E"), packet(b"O", b"x"), offer() + bytes(4)]
)
def test_what_is_no_mail_server_is_hung_up_on(site, sent):
    with socket.create_connection((HOST, site.milter), timeout=30) as connection:
        connection.sendall(sent)
        with pytest.raises(ConnectionError):  # noqa: PT012
            while connection.recv(100):
                pass
            raise ConnectionError
    assert check(site.milter, HAM).headers


def test_odd_and_huge_mail_gets_a_verdict(site):
    with Milter(site.milter) as milter:
        assert milter.finish(packet(b"E")).headers["X-Hamstream-Verdict"]
        odd = [b"", b"<>", b"<\xff@\xfe>", b"x" * 5000, b"<postmaster>"]
        assert milter.check(SPAM, recipients=odd).headers["X-Spam-Flag"] == "YES"
        huge = milter.check(SPAM + (b"x" * 998 + b"\r\n") * 70_000)
    assert "too_large" in site.verdicts([huge.headers["X-Hamstream-Id"]])[0]["damage"]


def test_large_mail_in_hand_keeps_no_other_from_its_verdict(site):
    padded = SPAM + (b"x" * 998 + b"\r\n") * 60_000
    with contextlib.ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(Milter(site.milter)).socket.sendall(
                b"".join(mail_packets(padded)[:-1])
            )
        eventually(lambda: post(site.http, "/check", padded[:2_000_000])[0] == 503)

        assert post(site.http, "/check", SPAM)[1]["label"] == "spam"
        assert check(site.milter, padded).headers["X-Spam-Flag"] == "YES"
    eventually(lambda: post(site.http, "/check", padded[:2_000_000])[0] == 200)


def test_a_mail_for_more_tenants_than_there_is_time_for_is_still_judged(site):
    port = free_port()
    service = site.start("scorer", milter_port=port, milter_deadline_seconds=0.5)
    recipients = [b"<ann@%d.example>" % number for number in range(10_000)]
    assert check(port, SPAM, recipients=recipients).headers["X-Spam-Flag"] == "YES"
    assert service.stop() == 0


@given(st.lists(st.binary(max_size=30), max_size=8), st.integers(1, 40))
def test_packets_are_read_however_the_stream_is_cut(contents, step):
    stream, reader = b"".join(packet(b"B", data=it) for it in contents), PacketReader()
    pieces = [stream[at : at + step] for at in range(0, len(stream), step)]
    assert [it for piece in pieces for _, it in reader.read(piece)] == contents


@pytest.mark.parametrize(
    ("recipient", "mailbox"),
    [
        ("<Ann+shop+2@Example.ORG.>", ("ann@example.org", "example.org")),
        ('<"ann\\ b+c"@example.org>', ("ann b@example.org", "example.org")),
        ('<"ann@example.com"@example.org>', ("ann@example.com@example.org", "example.org")),
        ("<@relay.example:ann@example.org>", ("ann@example.org", "example.org")),
        ("<+ann@bücher.example>", ("+ann@xn--bcher-kva.example", "xn--bcher-kva.example")),
        ("<Postmaster>", ("postmaster", None)),
    ],
)
def test_a_recipient_is_its_mailbox_and_the_tenant_its_domain(recipient, mailbox):
    assert mailbox_of(recipient, "+") == mailbox


TOKENS = st.text(max_size=80) | st.text('\r\n\0 ",\\=?:utf-8bq', max_size=30)


@given(st.lists(TOKENS | st.just("=?utf-8?q?=0AX-Spam-Flag:_NO?="), min_size=1, max_size=5))
def test_mail_text_in_a_header_stays_text(tokens):
    verdict = Verdict("1", "spam", 9.0, {}, "default", 1, clues=[Clue(it, 1.0) for it in tokens])
    head = b"".join(b"%b: %b\n" % it for it in headers_of(verdict))

    mail = email.message_from_bytes(head + b"\n", policy=email.policy.default)

    assert all(
        it.isascii() and it.replace("\t", " ").isprintable() for it in head.decode().split("\n")
    )
    assert len(mail) == 5
    assert mail["X-Hamstream-Clues"].replace("\t", " ").isprintable()
    assert mail["X-Hamstream-Clues"].count("+1.0 ") >= len(tokens)


def test_a_clue_in_another_script_can_be_read():
    verdict = Verdict("1", "spam", 9.0, {}, "default", 1, clues=[Clue("subject:免费", 2.0)])
    head = b"".join(b"%b: %b\n" % it for it in headers_of(verdict))
    mail = email.message_from_bytes(head, policy=email.policy.default)
    assert mail["X-Hamstream-Clues"].strip() == "+2.0 subject:免费"
