import pytest

from hamstream.files.index import Entry
from hamstream.files.mailboxes import Filed
from hamstream.files.training import Since, Source, by_date, mixed, spooled


def dated(year, n):
    return f"Date: 1 Jan {year} 12:{n:02}:00 +0000\nSubject: {year} {n}\n\nbody\n".encode()


def source(label, raws):
    return Source([Filed("", raw, False) for raw in raws], label)


def test_mail_that_is_mixed_already_keeps_its_order():
    entries = [Entry(label, n) for n, label in enumerate((["spam"] * 30 + ["ham"] * 5) * 3)]
    assert mixed(entries, pytest.fail) == entries


def test_sorted_classes_take_turns_and_each_keeps_its_order():
    ham, spam = ([Entry(it, n) for n in range(count)] for it, count in (("ham", 60), ("spam", 30)))
    notices = []
    result = mixed(ham + spam, notices.append)
    assert [entry.label for entry in result] == ["ham", "spam", "ham"] * 30
    assert sorted(result, key=lambda entry: entry.label) == ham + spam
    assert len(notices) == 1


def test_an_old_archive_and_a_new_junk_folder_take_turns_by_date():
    ham = source("ham", [dated(2020, n) for n in reversed(range(30))])
    spam = source("spam", [dated(2026, n) for n in range(30)])
    with spooled([ham, spam], Since(None)) as mails:
        result = [mail.read() for mail in mixed(by_date(mails), print)]
    assert result == [dated(year, n) for n in range(30) for year in (2020, 2026)]


def test_since_counts_the_mail_that_has_no_date():
    since = Since(1_700_000_000_000)
    with spooled([source("ham", [dated(2020, 0), dated(2026, 0), b"A: b\n\nc"])], since) as mails:
        assert [mail.read() for mail in mails] == [dated(2026, 0)]
    assert since.undated == 1
