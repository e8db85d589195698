import pytest

from hamstream.errors import Stop
from hamstream.files.conflicts import without_conflicts
from hamstream.files.index import Entry


@pytest.fixture
def entries(tmp_path):
    def entries(*mails):
        for n, (_, raw) in enumerate(mails):
            (tmp_path / str(n)).write_bytes(raw)
        return [Entry(label, tmp_path / str(n)) for n, (label, _) in enumerate(mails)]

    return entries


@pytest.mark.parametrize(
    ("headers", "in_the_copy"),
    [
        (b"Message-ID: <1@a>\n", b"X-Spam: Yes\r\nMessage-Id:\r\n <1@a>\r\n"),
        (b"Date: 1 Jan 2026\n", b"Date:  1 Jan 2026\nStatus: RO\n"),
        (b"From: a@example.org\n", b"Received: by a\nFrom: a@example.org\n"),
    ],
)
def test_copies_conflict_whatever_names_the_mail(entries, headers, in_the_copy):
    mails = entries(("ham", headers + b"\ntext\n"), ("spam", in_the_copy + b"\ntext\n\n"))
    with pytest.raises(Stop, match=r"as ham in \S+/0 and as spam in \S+/1"):
        without_conflicts(mails, False, pytest.fail)


def test_a_reused_message_id_a_repeat_and_forget_are_no_conflict(entries):
    one, other = b"Message-ID: <1@a>\n\none\n", b"Message-ID: <1@a>\n\nother\n"
    mails = entries(("ham", one), ("ham", one), ("spam", other), ("forget", one))
    assert without_conflicts(mails, False, pytest.fail) == mails
