"""`train` on IMAP accounts of a real Dovecot."""

import imaplib
import json
import os
import socket
import subprocess
import threading
import uuid

import pytest
from imapclient import IMAPClient
from imapclient.imap_utf7 import encode

from deploy.local.deployment import HAMSTREAM
from deploy.local.processes import HOST
from hamstream.files import imap
from hamstream.files.imap_login import Login, parse_url, verifying_context
from hamstream.files.mailboxes import read_mail
from tests.support.dovecot import Dovecot
from tests.support.ports import refusing_port, silent_port

PASSWORD = "pä55-wörd"
# Each virtual folder shows all the account's mail, and only one of them says so.
WITH_SPECIAL_FOLDERS = """
mail_plugins = virtual
namespace inbox {{
  mailbox Ärger {{
    special_use = \\Junk
  }}
  mailbox Gone {{
    special_use = \\Trash
  }}
}}
namespace virtual {{
  prefix = Views/
  separator = /
  location = virtual:{folder}/virtual:INDEX=~/virtual
  mailbox Flagged-as-all {{
    special_use = \\All
  }}
}}
namespace {{
  type = public
  prefix = Public/
  separator = /
  location = maildir:~/public
}}
"""


@pytest.fixture(scope="module")
def server():
    dovecot = Dovecot(password=PASSWORD)
    dovecot.config = WITH_SPECIAL_FOLDERS.format(folder=dovecot.folder)
    for name in ("Flagged-as-all", "Everything"):
        (folder := dovecot.folder / "virtual" / name).mkdir(parents=True)
        (folder / "dovecot-virtual").write_text("*\n  all\n")
    with dovecot:
        yield dovecot


def mail(word):
    return f"From: a@example.org\r\nMessage-ID: <{word}@example.org>\r\n\r\n{word}\r\n".encode()


def account(server, folders):
    """A new user with these folders. A mail is a word, and then its flags."""
    user = f"{uuid.uuid4().hex[:8]}@example.org"
    with server.client(user) as client:
        for name, mails in folders.items():
            client.create(quoted := f'"{encode(name).decode()}"')
            for word, _, flags in (it.partition(" ") for it in mails):
                assert client.append(quoted, flags or None, None, mail(word))[0] == "OK"
    return user


@pytest.fixture
def train(server, tmp_path):
    """Runs a dry run, which needs no other server."""
    (tmp_path / "password").write_text(f"{PASSWORD}\n")

    def train(*arguments, status=0, ca=server.certificates.ca):
        login = "--password-file", tmp_path / "password", *(("--ca-file", ca) if ca else ())
        command = [*HAMSTREAM, "train", "--dry-run", "--json", *login, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == status, done.stderr
        assert PASSWORD not in done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return (json.loads(done.stdout)["labels"] if done.stdout else None), done.stderr

    return train


def url(server, user):
    return f"imaps://{user}@{HOST}:{server.tls_port}"


FOLDERS = {
    "INBOX": ["new", "read \\Seen", "moved \\Deleted", "marked $Junk", "cleared $Junk $NotJunk"],
    "Ärger": ["bad", "worse $Junk", "rescued \\Deleted"],
    "Ärger/2026": ["older"],
    "Счета & Co": ["moved", "rescued"],
    "Spam": ["namesake"],
    "Gone": ["binned"],
    "Sent Items": ["sent"],
    "Entwürfe": ["draft \\Draft"],
    "Public/News": ["shared"],
}


def flags_of(server, user):
    with server.client(user) as client:
        client.select("INBOX", readonly=True)
        return client.fetch("1:*", "FLAGS")[1]


def test_an_account_is_learned_and_stays_as_it_was(server, deployment, tmp_path):
    user = account(server, {name: it for name, it in FOLDERS.items() if "Public" not in name})
    before = flags_of(server, user)
    (tmp_path / "password").write_text(PASSWORD)
    login = "--password-file", tmp_path / "password", "--ca-file", server.certificates.ca
    deployment.start("learner")

    deployment.run("train", "--mailbox", url(server, user), *login)

    learned = sorted((it["label"], it["raw"]) for it in deployment.values("feedback"))
    ham, spam = ["cleared", "moved", "new", "read", "rescued"], ["bad", "older", "worse"]
    assert learned == [("ham", mail(it)) for it in ham] + [("spam", mail(it)) for it in spam]
    assert before[0] == b"1 (FLAGS (\\Recent))"
    assert flags_of(server, user) == before


def test_an_account_or_a_folder_is_a_path_of_ham_or_spam(server, train):
    user = account(server, FOLDERS)
    whole, starttls = url(server, user), f"imap://{user}@{HOST}:{server.port}"
    labels, said = train("--ham", whole, "--spam", whole)
    assert labels == {"ham": 5, "spam": 3}
    for name in ("Ärger", "Spam", "Gone", "Sent Items", "Entwürfe", "Public/News"):
        assert f"left out {whole}/{name}: " in said
    assert f"left out 1 in {whole}/INBOX: flagged as deleted" in said
    named = "--ham", f"{starttls}/Счета%20& Co", "--spam", f"{starttls}/spam"
    assert train(*named)[0] == {"ham": 2, "spam": 1}
    assert train("--ham", f"{whole}/Views/Flagged-as-all")[0] == {"ham": 5}
    assert "the folders are " in train("--ham", f"{whole}/Nowhere", status=1)[1]


def test_without_a_flag_junk_is_known_by_its_name(server, train):
    user = account(server, {"INBOX": ["good"], "Courrier indésirable": ["bad"]})
    assert train("--mailbox", url(server, user))[0] == {"ham": 1, "spam": 1}


def test_an_account_without_junk_is_not_spam(server, train):
    user = account(server, {"INBOX": ["good"], "Work": ["fine"]})
    assert "no junk folder" in train("--spam", url(server, user), status=1)[1]


def test_a_mail_in_both_inbox_and_junk_is_named(server, train):
    whole = url(server, account(server, {"INBOX": ["both"], "Junk": ["both"]}))
    places = f"as ham in {whole}/INBOX/;UID=1 and as spam in {whole}/Junk/;UID=1"
    assert places in train("--mailbox", whole, status=1)[1]


def test_since_leaves_out_old_mail(server, train):
    with server.client(user := account(server, {})) as client:
        for year in (2020, 2026):
            raw = b"Date: 1 Jun %d 12:00 +0000\r\n" % year + mail(year)
            client.append("INBOX", None, f'"01-Jun-{year} 12:00:00 +0000"', raw)
    assert train("--ham", url(server, user), "--since", "2026-06-01")[0] == {"ham": 1}


def read_inbox(server, user, since_ms=None):
    inbox, tls = f"{url(server, user)}/INBOX", verifying_context(server.certificates.ca)
    login = Login(parse_url(inbox)[0], PASSWORD, tls, 30)
    return [it.raw for it in imap.read_account(login, inbox, (), pytest.fail, since_ms)]


def test_old_mail_is_not_even_listed(server, monkeypatch):
    with server.client(user := account(server, {})) as client:
        for year in (2020, 2026, 2021):
            client.append("INBOX", None, f'"01-Jun-{year} 12:00:00 +0000"', mail(year))
    asked, fetch = [], IMAPClient.fetch
    monkeypatch.setattr(IMAPClient, "fetch", lambda *it: asked.append(it[1]) or fetch(*it))
    assert read_inbox(server, user, since_ms=1_750_000_000_000) == [mail(2026)]
    assert asked == [[2], [2]]


def test_a_folder_may_have_more_mails_than_one_line_can_name(server, monkeypatch):
    words = list(map(str, range(301)))
    user = account(server, {"INBOX": words})
    monkeypatch.setattr(imaplib, "_MAXLINE", 1000)
    monkeypatch.setattr(imap, "_SEARCHED_AT_ONCE", 100)
    monkeypatch.setattr(imap, "_LISTED_AT_ONCE", 100)
    assert read_inbox(server, user) == list(map(mail, words))


@pytest.mark.parametrize("scheme", ["imaps", "imap"])
def test_no_password_goes_to_a_server_that_is_not_verified(server, train, scheme):
    port = server.tls_port if scheme == "imaps" else server.port
    files = server.certificates
    for host, ca in ((HOST, None), (HOST, files.other_ca), ("localhost", files.ca)):
        said = train("--ham", f"{scheme}://unverified@{host}:{port}", ca=ca, status=1)[1]
        assert "certificate is not trusted" in said
    assert "user=<unverified>" not in server.log.read_text()


@pytest.mark.parametrize(
    "greeting", [b"* OK ready", b"* PREAUTH ready", b"HTTP/1.1 400 Bad Request", b"* BYE"]
)
def test_nothing_is_sent_or_read_without_starttls(train, greeting):
    heard = []

    def serve():
        with listener.accept()[0] as connection, connection.makefile("rb") as lines:
            connection.sendall(greeting + b"\r\n")
            for line in lines:
                heard.append(line.split()[1])
                answer = b"* CAPABILITY IMAP4rev1 AUTH=PLAIN\r\n%b OK\r\n" % line.split()[0]
                connection.sendall(answer)

    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        train("--ham", f"imap://ann@{HOST}:{listener.getsockname()[1]}", status=1)
    assert set(heard) <= {b"CAPABILITY"}


def test_failures_name_their_cause(server, train, tmp_path):
    with refusing_port() as closed, silent_port() as silent:
        for address, cause in [
            (f"imaps://ann@{closed}", "Connection refused"),
            (f"imaps://ann@{silent}", "did not answer in time"),
            (f"imap://ann@{HOST}:{server.tls_port}", "did not answer in time"),
            (f"imaps://ann@{HOST}:{server.port}", "TLS failed"),
        ]:
            assert cause in train("--ham", address, "--timeout", "1", status=1)[1]
    assert "cannot load --ca-file" in train("--ham", url(server, "a"), ca="gone", status=2)[1]
    two = "--ham", url(server, "a"), "--spam", url(server, "b")
    assert "one IMAP account" in train(*two, status=2)[1]
    (tmp_path / "password").write_text("wrong")
    assert "login failed [AUTHENTICATIONFAILED]" in train("--ham", url(server, "a"), status=1)[1]


@pytest.mark.parametrize("password", ["s3cret", "s3cret/x", "12/s3cret", "s3cret@x", "s3cret#"])
def test_a_password_in_the_url_is_refused_and_not_repeated(server, train, password):
    assert "s3cret" not in train("--ham", url(server, f"ann:{password}"), status=2)[1]


@pytest.mark.parametrize("kind", ["gz", "bz2", "zstd", "lz4"])
def test_the_maildir_that_dovecot_compresses_is_read(kind):
    raw = b"Subject: long\n\n" + b"a line of text\n" * 10_000
    with Dovecot(f"mail_plugins = zlib\nplugin {{\n  zlib_save = {kind}\n}}") as dovecot:
        with dovecot.client("ann") as client:
            client.append("INBOX", None, None, raw)
        (found,) = read_mail([str(dovecot.maildir("ann"))], notice=pytest.fail)
        assert os.path.getsize(found.name) < len(raw) / 10
    assert found.raw == raw
