"""`train` on whole mailboxes, and on mail that is given two labels."""

import json
import mailbox

import pytest


def mail(word, headers=""):
    return f"{headers}From: a@example.org\nMessage-ID: <{word}@example.org>\n\n{word}\n".encode()


def test_a_mailbox_is_learned_by_its_filters_headers(deployment, tmp_path):
    box = mailbox.Maildir(tmp_path / "Maildir")
    box.add(mail("good", "X-Bogosity: Ham\n"))
    box.add(mail("doubtful", "X-Bogosity: Unsure\n"))
    box.add(mail("rescued", "X-Bogosity: Spam\n"))
    box.add_folder("Junk").add(mail("bad", "X-Bogosity: Spam\n"))
    box.add_folder("Trash").add(mail("binned", "X-Bogosity: Ham\n"))
    deployment.start("learner")

    done = deployment.run("train", "--mailbox", tmp_path / "Maildir", "--filter", "Bogofilter")

    learned = {it["raw"].split()[-1]: it["label"] for it in deployment.values("feedback")}
    assert learned == {b"good": "ham", b"rescued": "ham", b"bad": "spam"}
    assert f"left out 1 in {tmp_path}/Maildir: bogofilter was unsure" in done.stderr


@pytest.fixture(params=["folders", "index"])
def conflicting(request, tmp_path):
    """Arguments that give one mail as both. Its copies differ in headers and line ends."""
    copy = mail("both", "Received: by mx.example.org\n").replace(b"\n", b"\r\n")
    files = {"ham/1": mail("good"), "ham/2": mail("both"), "spam/1": copy, "spam/2": mail("bad")}
    for name, raw in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(raw)
    (tmp_path / "index").write_text("".join(f"{name[:-2]} {name}\n" for name in files))
    if request.param == "index":
        return "train", "--index", tmp_path / "index"
    return "train", "--ham", tmp_path / "ham", "--spam", tmp_path / "spam"


def test_a_mail_with_two_labels_is_named_and_nothing_is_published(
    deployment, conflicting, tmp_path
):
    places = f"one mail is given as ham in {tmp_path}/ham/2 and as spam in {tmp_path}/spam/1"
    assert places in deployment.run(*conflicting, status=1).stderr
    assert deployment.records("feedback") == []

    done = deployment.run(*conflicting, "--skip-conflicts", "--dry-run", "--json")
    assert places in done.stderr
    assert json.loads(done.stdout)["labels"] == {"ham": 1, "spam": 1}


def test_a_filter_needs_a_mailbox(deployment, tmp_path):
    done = deployment.run("train", "--ham", tmp_path, "--filter", "rspamd", status=2)
    assert "--mailbox" in done.stderr
