import base64

import pytest

from hamstream.errors import Stop
from hamstream.files.mailboxes import read_mail
from hamstream.files.roles import NOT_HAM, NOT_SPAM

POSTMARK = "From 17@xxx Mon Jan 01 12:00:00 +0000 2024\n"
OWN = "Received: from a.example by b.example\nFrom: a@a.example\nSubject: hello\n"


def mail(above="", below="", body="body"):
    return f"{POSTMARK}{above}{OWN}{below}\n{body}\n\n"


def labelled(labels):
    return mail(f"X-GM-THRID: 17\nX-Gmail-Labels: {labels}\n")


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The numbers of the mails that an mbox gives, and the notices."""
    monkeypatch.chdir(tmp_path)

    def read(mails, leave_out, name="export.mbox", line_end="\n"):
        (tmp_path / name).write_bytes("".join(mails).replace("\n", line_end).encode())
        notices = []
        found = read_mail([name], leave_out, notice=notices.append)
        return [int(it.name.partition("#")[2] or 1) for it in found], notices

    return read


def test_a_takeout_gives_its_inbox_as_ham_and_its_spam_as_spam(read):
    names = ["Inbox,Opened", "Spam,Unread", "Trash", "Archived,Sent", "Drafts", "Chat", "Archived"]
    mails = [labelled(it) for it in names]
    reasons = ["spam", "trash", "sent mail", "drafts", "chats"]
    assert read(mails, NOT_HAM) == (
        [1, 7],
        [f"left out 1 in export.mbox: Gmail's {it}" for it in reasons],
    )
    assert read(mails, NOT_SPAM)[0] == [2]
    assert read(mails, ()) == ([1, 2, 3, 4, 5, 6, 7], [])


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("labels", "label"),
    [
        ("Inbox,Sent", "ham"),
        ('"Bills, Spam, and so on",Opened', "ham"),
        ('Opened,"a ""b"",Spam"', "ham"),
        ("Work/Spam,Not spam,spam.reports", "ham"),
        ("", "ham"),
        ("=?nonsense?Q?=FF?=,=?UTF-8?B?a?=", "ham"),
        ('Unread,"Spam"', "spam"),
        ("Unread,Category Promotions,\n Spam", "spam"),
        ("=?UTF-8?Q?Ge=C3=B6ffnet,Sp?=\n =?UTF-8?Q?am?=", "spam"),
        (f"=?UTF-8?B?{base64.b64encode('Спам,Непрочитанные'.encode()).decode()}?=", "spam"),
        ("迷惑メール,未読", "spam"),
        ("=?UTF-8?Q?Messages_envoy=C3=A9s,Ouvert?=", None),
        ("=?UTF-8?Q?Odesl=C3=A1no?=", None),
        ("Papierkorb,Geöffnet", None),
        ("Inbox,Trash", None),
        ("Inbox,Bulk", None),
    ],
)
def test_labels_as_gmail_writes_them(read, labels, label, line_end):
    mails = [labelled("Inbox"), labelled("Spam"), labelled(labels)]
    assert (3 in read(mails, NOT_HAM, line_end=line_end)[0]) == (label == "ham")
    assert (3 in read(mails, NOT_SPAM, line_end=line_end)[0]) == (label == "spam")


def test_labels_in_an_unknown_language_get_a_warning(read):
    (notice,) = read([labelled("Kikasha"), labelled("Tupio")], NOT_HAM)[1]
    assert "export it with Google set to English" in notice


def test_the_export_of_one_label_is_read_where_it_is_named(read):
    mails = [labelled("Inbox,Phishing"), labelled("Phishing,Archived"), labelled("Phishing,Trash")]
    assert read(mails, NOT_SPAM, "Phishing.mbox")[0] == [1, 2]
    assert read([labelled("Sent")] * 2, NOT_HAM, "Sent.mbox")[0] == [1, 2]


def test_mail_that_was_junked_after_its_export_is_spam(read):
    assert read([labelled("Inbox")] * 2, NOT_SPAM, "Junk")[0] == [1, 2]
    assert read([labelled("Inbox")], NOT_SPAM)[0] == [1]


def test_a_takeout_without_spam_is_not_learned_as_spam(read):
    with pytest.raises(Stop, match="no mail to read"):
        read([labelled("Inbox")] * 2, NOT_SPAM)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("marked", "why"),
    [
        (mail("X-Mozilla-Status: 0009\n"), "deleted"),
        (mail("X-Account-Key: a\nX-UIDL: 7\nX-Mozilla-Status: 801b\n"), "deleted"),
        (mail("X-Mozilla-Status: 0001\nX-Mozilla-Status2: 10200000\n"), "deleted"),
        (mail(below="Status: RO\nX-Status: AD\nX-Keywords:   \nX-UID: 4\n"), "deleted"),
        (mail("Status: RO\nX-Status: D\n"), "deleted"),
        (mail(below="X-Status: T\n"), "a draft"),
    ],
)
def test_flagged_mail_is_left_out_and_counted(read, marked, why, line_end):
    for leave_out in (NOT_HAM, NOT_SPAM):
        assert read([marked, mail(), marked], leave_out, line_end=line_end) == (
            [2],
            [f"left out 2 in export.mbox: flagged as {why}"],
        )


@pytest.mark.parametrize(
    "kept",
    [
        mail("X-Mozilla-Status: 0011\nX-Mozilla-Status2: 10000000\n"),
        mail("X-Mozilla-Status: none\n"),
        mail(below="Status: RO\nX-Status: AF\n"),
        mail(below="X-Status: Delivered\n"),
        mail(below="X-Gmail-Labels: Inbox,Spam,Trash\n"),
        mail(below="X-Mozilla-Status: 0008\n"),
        mail(below="X-Status: D\nTo: b@b.example\n"),
        mail(below="X-Status: D\nStatus: O\nX-Status: F\n"),
        mail("X-Mozilla-Status: 0001\n", "X-Mozilla-Status2: 00200000\nX-Status: D\n"),
        mail(body="X-Mozilla-Status: 0008\nX-Status: D"),
    ],
)
def test_other_flags_and_those_that_a_sender_wrote_change_nothing(read, kept):
    assert read([kept, kept], NOT_HAM) == read([kept, kept], NOT_SPAM) == ([1, 2], [])


def test_a_senders_labels_do_not_overrule_gmails(read):
    forged = mail("X-GM-THRID: 1\nX-Gmail-Labels: Spam\n", "X-Gmail-Labels: Inbox\n")
    assert read([labelled("Inbox"), forged], NOT_HAM)[0] == [1]


def test_a_servers_own_first_entry_is_no_mail(read):
    subject = "Subject: DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL DATA\n"
    own = f"{POSTMARK}From: MAILER-DAEMON@example.org\n{subject}X-IMAP: 1 2\n\ntext\n\n"
    numbers, (notice,) = read([own, mail()], ())
    assert numbers == [2]
    assert notice.startswith("skipped export.mbox#1: not mail")
    assert read([mail(below=subject), mail()], ()) == ([1, 2], [])
