import gzip
import io
import os
import plistlib
import subprocess
import sys
from pathlib import Path

import pytest

from hamstream.errors import Stop
from hamstream.files.mailboxes import read_mail, read_path
from hamstream.files.roles import NOT_HAM, NOT_HAM_OR_SPAM, NOT_SPAM

POSTMARK = b"From sales@example.org Mon Jan  1 12:00:00 2024\n"
MAIL = b"Subject: hello\n\nbody\n"
MBOX = (POSTMARK + MAIL + b"\n") * 2
ACCOUNT = {
    "m/cur/1:2,S": MAIL,
    "m/cur/2:2,ST": MAIL,
    "m/new/3": MAIL,
    "m/tmp/4": MAIL,
    "m/dovecot-uidlist": b"3 V1 N4\n",
    "m/.Work/cur/5": MAIL,
    "m/.Junk/cur/6": MAIL,
    "m/.Sent/cur/7": MAIL,
}


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def search(path, leave_out=()):
    """The names of the mails found, and the notices up to their colon."""
    notices = []
    names = [found.name for found in read_mail([path], leave_out, notice=notices.append)]
    return names, [notice.partition(":")[0] for notice in notices]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("path", ["file", "-"])
@pytest.mark.parametrize(
    ("content", "mails"),
    [
        (MAIL, [("", MAIL)]),
        (b"no headers", [("", b"no headers")]),
        (POSTMARK + MAIL + b"\nFrom here on\n", [("", MAIL + b"\nFrom here on\n")]),
        (MBOX, [("#1", MAIL), ("#2", MAIL)]),
        (b"\xef\xbb\xbf\n" + MBOX, [("#1", MAIL), ("#2", MAIL)]),
    ],
)
def test_a_file_or_pipe_gives_its_mails(pack, path, content, mails, monkeypatch):
    write({"file": pack(content)})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(content))))
    assert list(read_mail([path], notice=print)) == [(path + number, raw) for number, raw in mails]


@pytest.mark.parametrize("name", ["a.eml", "m/cur/1"])
def test_a_message_file_that_quotes_an_mbox_is_one_mail(name):
    write({name: MBOX})
    assert list(read_mail([name], notice=print)) == [(name, MBOX)]


def test_a_folder_is_read_in_natural_order_and_what_is_not_mail_is_named():
    write({"f/10.eml": MAIL, "f/2": MAIL, "f/sub/box": MBOX, "f/._2.eml": b"\0\5", "f/empty": b""})
    write({"f/box.msf": b"// <!-- <mdb:mork", "f/notes.txt": b"Note: call back\n"})
    os.mkfifo("f/pipe")
    os.symlink("..", "f/sub/up")
    names, notices = search("f")
    assert names == ["f/2", "f/10.eml", "f/sub/box#1", "f/sub/box#2"]
    skipped = ["box.msf", "empty", "notes.txt", "pipe", "sub/up", "._2.eml"]
    assert notices == [f"skipped f/{name}" for name in skipped]


def test_a_maildir_gives_cur_and_new_of_every_subfolder():
    write(ACCOUNT)
    own = ["m/cur/1:2,S", "m/cur/2:2,ST", "m/new/3"]
    assert search("m") == ([*own, "m/.Junk/cur/6", "m/.Sent/cur/7", "m/.Work/cur/5"], [])


def test_an_account_as_ham_leaves_out_junk_sent_and_deleted_mail():
    write(ACCOUNT)
    assert search("m", NOT_HAM) == (
        ["m/cur/1:2,S", "m/new/3", "m/.Work/cur/5"],
        ["left out m/.Junk", "left out m/.Sent", "left out 1 in m/cur"],
    )


def test_an_account_as_spam_gives_only_its_junk():
    write(ACCOUNT)
    left_out = [f"left out m/{name}" for name in ("cur", "new", ".Sent", ".Work")]
    assert search("m", NOT_SPAM) == (["m/.Junk/cur/6"], left_out)


def test_a_maildir_of_nothing_but_spam_is_read_as_spam():
    write({"trap/cur/1": MAIL, "trap/new/2": MAIL})
    assert search("trap", NOT_SPAM) == (["trap/cur/1", "trap/new/2"], [])


def test_mbox_files_have_roles_and_single_messages_do_not():
    write({"t/Inbox": MBOX, "t/Junk": MBOX, "t/Trash.sbd/Old": MBOX, "t/sent.eml": MAIL})
    assert search("t", NOT_HAM) == (
        ["t/Inbox#1", "t/Inbox#2", "t/sent.eml"],
        ["left out t/Junk", "left out t/Trash.sbd"],
    )
    assert search("t", NOT_SPAM)[0] == ["t/Junk#1", "t/Junk#2"]


@pytest.mark.parametrize("junk", ["[Gmail].sbd/Spam", "Inbox.sbd/Junk"])
def test_an_account_as_spam_gives_only_its_junk_however_that_is_nested(junk):
    write({f"t/{name}": MBOX for name in ("Inbox", "Work", "[Gmail].sbd/Starred", junk)})
    assert search("t", NOT_SPAM)[0] == [f"t/{junk}#1", f"t/{junk}#2"]


@pytest.mark.parametrize(
    ("path", "in_junk"),
    [
        ("m", [False, False, True, False, False]),
        ("m/.Junk/cur", [True]),
        ("m/.Junk/cur/6", [True]),
        ("t", [False, False, True, True]),
        ("t/Junk.sbd", [True, True]),
    ],
)
def test_each_mail_says_whether_it_lies_in_junk(path, in_junk):
    write({**ACCOUNT, "m/.Junk.Not spam/cur/8": MAIL, "t/Inbox": MBOX, "t/Junk.sbd/Old": MBOX})
    assert [mail.in_junk for mail in read_path(path, NOT_HAM_OR_SPAM, print)] == in_junk


def emlx(flags=1, mail=MAIL):
    return b"%-10d\n%b%b" % (len(mail), mail, plistlib.dumps({"flags": flags, "color": "000000"}))


def test_apple_mails_tree_gives_its_mail_and_not_its_attachments():
    inbox, junk = (f"V10/5B1C/{name}.mbox/9F0A/Data/1" for name in ("INBOX", "Junk"))
    flags = {"1": 1, "2.partial": 1 << 33, "3": 3, "4": 1 << 6, "5": 1 << 24, "6": 3 << 24}
    write({f"{inbox}/Messages/{name}.emlx": emlx(it) for name, it in flags.items()})
    write({f"{inbox}/Attachments/2/2/forwarded.eml": MAIL, f"{inbox}/Messages/2.2.emlxpart": MAIL})
    write({"V10/5B1C/INBOX.mbox/Info.plist": b"<?xml", f"{junk}/Messages/7.emlx": emlx(1 << 24)})
    notices = []

    ham = list(read_mail(["V10"], NOT_HAM, notice=notices.append))

    assert ham == [(f"{inbox}/Messages/{it}.emlx", MAIL) for it in ("1", "2.partial", "6")]
    assert notices[1:] == [
        f"left out 1 in V10: flagged as {it}"
        for it in ("deleted", "a draft", "junk, but not in a junk folder")
    ]
    assert search("V10", NOT_SPAM)[0] == [f"{junk}/Messages/7.emlx"]
    assert [it.in_junk for it in read_path(f"{junk}/Messages", NOT_HAM_OR_SPAM, print)] == [True]


def test_an_emlx_is_cut_by_its_length_and_read_where_it_is_named():
    mail = MAIL + plistlib.dumps({"flags": 2})
    write({"f/1.emlx": emlx(1, mail), "deleted": emlx(2)})
    found = read_mail(["f", "deleted"], NOT_HAM, notice=pytest.fail)
    assert list(found) == [("f/1.emlx", mail), ("deleted", MAIL)]


def test_an_emlx_whose_line_ends_were_converted_ends_at_its_property_list():
    write({f"f/{flags}.emlx": emlx(flags).replace(b"\n", b"\r\n") for flags in (1, 2)})
    found = read_mail(["f"], NOT_HAM, notice=print)
    assert list(found) == [("f/1.emlx", MAIL.replace(b"\n", b"\r\n"))]


def test_what_the_user_names_is_read_whatever_its_role():
    write({**ACCOUNT, "Trash": MBOX})
    assert search("m/.Junk", NOT_HAM) == (["m/.Junk/cur/6"], [])
    assert search("m/new", NOT_SPAM) == (["m/new/3"], [])
    assert search("Trash", NOT_HAM) == (["Trash#1", "Trash#2"], [])


def test_a_missing_path_stops_before_any_mail_is_given():
    write({"here": MAIL})
    with pytest.raises(Stop, match="gone: No such file"):
        read_mail(["here", "gone"], notice=print)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"x": gzip.compress(MBOX)[:-12]}, "x: the gzip data is cut short"),
        ({"x": emlx()[:25]}, "x: an .emlx file that is cut short"),
        ({"x": b""}, "x: it is empty"),
        ({"x": b"PK\3\4\0\0" + MAIL}, "x: not mail"),
        ({"x": MBOX.replace(b"\n", b"\r")}, "x: an mbox whose lines end in CR"),
        ({"x/notes": b"hello"}, "x: no mail"),
    ],
)
def test_a_path_without_usable_mail_is_named(files, message):
    write(files)
    with pytest.raises(Stop, match=message):
        search("x")


def test_a_broken_link_in_a_folder_is_named():
    write({"f/1": MAIL})
    os.symlink("gone", "f/2")
    with pytest.raises(Stop, match="f/2: No such file"):
        search("f")


def test_the_readers_load_no_numerical_library(request):
    code = "import sys; from hamstream.files import training; print('numpy' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=request.config.rootpath)
    assert output == b"False\n"
