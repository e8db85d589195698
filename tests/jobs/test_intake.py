import json
import mailbox
import random
import time

import pytest

from deploy.local import mailgen
from deploy.local.deployment import eventually

rng = random.Random(3)


def outcomes(deployment, *arguments, **options):
    return [it["outcome"] for it in deployment.lines("feedback", *arguments, "--wait", **options)]


def journal_gains(deployment, values, count):
    before = len(deployment.records("labels"))
    deployment.produce("feedback", values)
    return deployment.values("labels", at_least=before + count)[before:]


def letters_of(deployment, values):
    before = len(deployment.records("dead"))
    deployment.produce("feedback", values)
    letters = deployment.values("dead", at_least=before + len(values))[before:]
    return sorted(letters, key=lambda letter: letter["source"]["offset"])


def report(kind, mail):
    return (
        b'Content-Type: multipart/report; report-type=feedback-report; boundary="r"\n\n'
        b"--r\nContent-Type: text/plain\n\nwrapper\n"
        b"--r\nContent-Type: message/feedback-report\n\nFeedback-Type: %s\nVersion: 1\n\n"
        b"--r\nContent-Type: message/rfc822\n\n%s\n--r--\n" % (kind, mail)
    )


def forwarded(*mails):
    parts = [b"--f\nContent-Type: message/rfc822\n\n%s\n" % mail for mail in mails]
    head = b"Subject: Fwd\nContent-Type: multipart/mixed; boundary=f\n\n--f\n\nwrapper\n"
    return head + b"".join(parts) + b"--f--\n"


def test_the_event_and_the_mailboxs_copy_are_one_mail_whose_label_can_be_undone(trained):
    raw, before = mailgen.campaign(rng), trained.model()["labels"]
    copy = b"Delivered-To: box@example.org\r\nX-Spam-Flag: NO\r\n" + raw.replace(b"\n", b"\r\n")
    trained.run("send", "-", "--id", "one", stdin=raw)
    assert outcomes(trained, "JUNK", "--id", "one") == ["learned"]
    assert trained.model()["labels"] == before | {"spam": before["spam"] + 1}
    assert outcomes(trained, "spam", "-", stdin=copy) == ["repeat"]
    assert outcomes(trained, "not_spam", "-", stdin=copy) == ["relabelled"]
    assert outcomes(trained, "forget", "--id", "one") == ["forgotten"]
    assert trained.model()["labels"] == before


def test_two_mails_with_one_message_id_are_two(trained):
    values = [{"label": "spam", "raw": b"Message-ID: <1@example.org>\n\n%d" % n} for n in (1, 2)]
    first, second = journal_gains(trained, values, 2)
    assert first["fingerprint"] != second["fingerprint"]


def test_feedback_by_source_or_numeric_id_finds_the_mail_and_its_tenant(trained):
    trained.produce("events", [{"id": 977, "text": "findme", "tenant": "acme"}], partition=1)
    (verdict,) = trained.verdicts([977])
    values = [{"label": "spam", "source": verdict["source"]}, b'{"label": "Ham", "id": 977}']
    labels = journal_gains(trained, values, 2)
    assert [(it["label"], it["tenant"]) for it in labels] == [("spam", "acme"), ("ham", "acme")]
    assert all(b"findme" in label["mail"] for label in labels)


def test_a_subject_beside_an_id_stands_for_the_mail_only_if_the_event_is_unknown(trained):
    trained.produce("events", [{"id": "whole", "subject": "short", "text": "entire"}])
    trained.verdicts(["whole"])
    values = [{"label": "spam", "id": name, "subject": "short"} for name in ("whole", "no-event")]
    found, stub = (label["mail"] for label in journal_gains(trained, values, 2))
    assert (b"entire" in found, b"entire" in stub, b"short" in stub) == (True, False, True)


def test_feedback_that_cannot_be_used_is_a_dead_letter_that_says_why(trained):
    trained.produce("events", [{"id": f"old-{n}", "text": "old"} for n in (1, 2)], partition=3)
    gone, kept = (it["source"] for it in trained.verdicts(["old-1", "old-2"]))
    trained.expire(kept["topic"], 3, before=kept["offset"])
    cases = [
        ({"label": "spam", "id": "never-sent"}, "unknown_mail"),
        ({"label": "spam", "id": "old-1"}, "mail_expired"),
        ({"label": "spam", "source": gone}, "mail_expired"),
        ({"label": "spam", "source": kept | {"timestamp": 5}}, "mail_expired"),
        ({"label": "spam", "source": kept | {"offset": 10**9}}, "unknown_mail"),
        ({"label": "spam", "source": kept | {"partition": 99}}, "unknown_mail"),
        ({"label": "spam", "source": kept | {"topic": "payroll"}}, "unknown_mail"),
        ({"label": "spma", "text": "a"}, "bad_label"),
        ({"text": "a"}, "bad_label"),
        ({"label": "spam"}, "no_mail"),
    ]
    letters = letters_of(trained, [value for value, _ in cases])
    assert [letter["reason"] for letter in letters] == [reason for _, reason in cases]
    (heard,) = trained.lines("feedback", "spam", "--id", "old-1", "--wait", status=1)
    assert (heard["outcome"], "has left Kafka" in heard["detail"]) == ("refused", True)


def test_arf_reports_need_no_label_and_other_types_are_skipped(trained):
    kinds = [b"abuse", b"virus", b"fraud", b"not-spam"]
    values = [{"raw": report(kind, b"Subject: a\n\ninner " + kind)} for kind in kinds]
    labels = journal_gains(trained, values, 3)
    assert [label["label"] for label in labels] == ["spam", "spam", "ham"]
    assert all(b"inner" in it["mail"] and b"wrapper" not in it["mail"] for it in labels)
    assert outcomes(trained, "forget", "-", stdin=values[0]["raw"]) == ["forgotten"]
    assert outcomes(trained, "--arf", "-", stdin=values[1]["raw"]) == ["skipped"]
    eventually(lambda: trained.services[0].metric("feedback_total", outcome="skipped") == 2)
    notice = report(b"abuse", b"REDACTED")
    assert outcomes(trained, "--arf", "-", stdin=notice) == ["skipped"]
    assert outcomes(trained, "spam", "-", stdin=notice) == ["skipped"]
    eventually(lambda: trained.services[0].metric("feedback_total", outcome="skipped") == 4)


def test_microsofts_complaint_is_a_report_unless_it_is_given_a_label(trained):
    mail = mailgen.spam(rng)
    complaint = forwarded(b"X-HmXmrOriginalRecipient: box@example.com\n" + mail)
    assert outcomes(trained, "--arf", "-", stdin=complaint) == ["learned"]
    assert outcomes(trained, "spam", "-", stdin=mail) == ["repeat"]
    assert outcomes(trained, "forget", "-", stdin=complaint) == ["forgotten"]
    (label,) = journal_gains(trained, [{"label": "spam", "raw": complaint}], 1)
    assert b"wrapper" in label["mail"]


def test_spamassassins_wrapper_is_the_original_unless_it_came_from_outside(trained, tmp_path):
    head = b"From: offers@example.net\nMessage-ID: <wrapped@example.net>\n"
    mail = head + b"\ncheap beans\n"
    marked = forwarded(mail).replace(b"rfc822", b"rfc822; x-spam-type=original")
    faked = b"Received: from a ([203.0.113.9]) by mx with ESMTP\n" + head + marked
    values = [{"label": "spam", "raw": raw} for raw in (mail, head + marked, faked)]
    original, wrapper, fake = journal_gains(trained, values, 3)
    assert (wrapper["fingerprint"], wrapper["mail"]) == (original["fingerprint"], original["mail"])
    assert fake["fingerprint"] != original["fingerprint"]
    assert b"wrapper" in fake["mail"]
    (tmp_path / "wrapped.eml").write_bytes(head + marked.replace(b"message/rfc822", b"text/plain"))
    trained.run("train", "--spam", str(tmp_path / "wrapped.eml"))
    assert trained.values("labels")[-1]["fingerprint"] == original["fingerprint"]


def test_forwarded_mail_is_learned_without_its_wrapper_only_when_asked(trained):
    mails = [mailgen.spam(rng), mailgen.spam(rng)]
    assert outcomes(trained, "spam", "--forwarded", "-", stdin=forwarded(*mails)) == ["learned"] * 2
    assert outcomes(trained, "spam", "-", stdin=mails[1]) == ["repeat"]
    assert outcomes(trained, "spam", "-", stdin=forwarded(*mails)) == ["learned"]
    wrappers = [b"wrapper" in label["mail"] for label in trained.values("labels")[-4:]]
    assert wrappers == [False, False, False, True]
    refused = trained.run("feedback", "spam", "--forwarded", "-", stdin=mails[0], status=1)
    assert "no message is attached" in refused.stderr
    outlook = forwarded(b"x").replace(b"message/rfc822", b"application/vnd.ms-outlook")
    refused = trained.run("feedback", "spam", "--forwarded", "-", stdin=outlook, status=1)
    assert "Outlook .msg" in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["feedback", "spma", "-"], "unknown label 'spma'"),
        (["feedback", "spam"], "PATH... or --id"),
        (["train"], "--index, or --spam and --ham"),
        (["send"], "PATH... or --index"),
        (["feedback", "spam", "--id", "a" * 1100], "longer than 1,024"),
        (["feedback", "spam", "--id", "\udcff"], "is not UTF-8"),
        (["labels", "erase", "--address", "", "--yes"], "cannot be empty"),
    ],
)
def test_a_slip_in_a_command_is_named_and_nothing_is_published(trained, arguments, message):
    assert message in trained.run(*arguments, status=2).stderr


def test_training_on_a_maildir_leaves_out_junk_and_interleaves_by_date(trained, tmp_path):
    def mail(day, word):
        return f"Date: {day} Jan 2026 12:00:00 +0000\nSubject: a\n\n{word}{day}\n".encode()

    box = mailbox.Maildir(tmp_path / "Maildir")
    junk, trash = box.add_folder("Junk"), box.add_folder("Trash")
    for folder, day, word in [
        (box, 9, "good"),
        (box, 5, "good"),
        (box, 1, "good"),
        (junk, 7, "bad"),
        (trash, 6, "binned"),
    ]:
        folder.add(mail(day, word))
    arguments = ["train", "--ham", tmp_path / "Maildir", "--spam", tmp_path / "Maildir/.Junk"]
    before = len(trained.records("labels"))
    dry = trained.run(*arguments, "--dry-run", "--limit", 3, "--json")
    assert json.loads(dry.stdout)["labels"] == {"ham": 2, "spam": 1}
    assert ".Junk" in dry.stderr
    assert ".Trash" in dry.stderr
    assert trained.lines(*arguments, "--since", "2026-01-03")[0]["outcomes"] == {"learned": 3}
    labels = trained.values("labels")[before:]
    assert [(it["label"], it["reporter"]) for it in labels] == [
        (name, "training") for name in ("ham", "spam", "ham")
    ]
    assert all(
        word in it["mail"] for word, it in zip([b"good5", b"bad7", b"good9"], labels, strict=True)
    )
    assert trained.lines(*arguments)[0]["outcomes"] == {"learned": 1, "repeat": 3}


def test_feedback_waits_for_mail_that_is_not_scored_yet_and_holds_up_no_other(deployment):
    deployment.start("learner", index_wait_seconds=0.2)
    deployment.produce("events", [{"id": "slow", "text": "overtaken"}])
    deployment.produce("feedback", [{"label": "spam", "id": "slow"}, {"label": "ham", "text": "b"}])
    assert [label["label"] for label in deployment.values("labels", at_least=1)] == ["ham"]
    time.sleep(1)  # five times the wait, none of which may count
    deployment.start("scorer")
    assert b"overtaken" in deployment.values("labels", at_least=2)[1]["mail"]
    assert deployment.records("dead") == []


def test_with_the_index_off_an_id_is_refused_and_redis_holds_no_ids(deployment):
    service = deployment.start(index_size=0)
    deployment.run("send", "-", "--id", "a", stdin=b"Subject: a\n\nb")
    deployment.verdicts(["a"])
    (letter,) = letters_of(deployment, [{"label": "spam", "id": "a"}])
    assert "the id index is off" in letter["detail"]
    assert 'job_name="indexer"' not in service.get("/metrics")[1]
