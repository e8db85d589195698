import gzip

import pytest

from hamstream.errors import Stop
from hamstream.files.index import read_index


@pytest.fixture
def index(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "full").mkdir()
    (tmp_path / "data/1").write_bytes(b"one")
    (tmp_path / "data/my mail").write_bytes(gzip.compress(b"two"))
    return tmp_path / "full/index"


@pytest.mark.parametrize(
    "text",
    [
        "spam ../data/1\nham ../data/my mail\n",
        "\ufeffSPAM ..\\data\\1\r\n\r\nHam ..\\data\\my mail",
        "# May\r  junk\t../data/1  \rnot spam \t ../data/my mail\t\r",
        '"spam" "../data/1"\nnot_junk \'../data/my mail\'\n',
    ],
)
def test_an_index_reads_the_same_however_it_was_typed(index, text):
    index.write_bytes(text.encode())
    entries = read_index(index, ["ham", "spam"])
    assert [(e.label, e.read()) for e in entries] == [("spam", b"one"), ("ham", b"two")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("spam", "expected LABEL PATH"),
        ("../data/1 spam", "expected LABEL PATH"),
        ("spma ../data/1", "the label 'spma' is not one of ham, spam"),
        ("ham ../data/2", "no such file .*data/2"),
        ("ham ../data", "a folder"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(index, line, cause):
    index.write_text(f"ham ../data/1\n\n{line}\n")
    with pytest.raises(Stop, match=f"full/index: line 3: {cause}"):
        read_index(index, ["ham", "spam"])


def test_many_bad_lines_give_the_first_few_and_a_count(index):
    index.write_text("ham gone\n" * 30)
    with pytest.raises(Stop, match=r"line 5: [^;]*; and 25 more"):
        read_index(index)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"\n", "no LABEL PATH"), ("ham 1".encode("utf-16"), "UTF-8")]
)
def test_a_file_that_is_no_index_is_refused(index, content, cause):
    index.write_bytes(content)
    with pytest.raises(Stop, match=cause):
        read_index(index)


def test_any_label_is_taken_when_no_classes_are_given(index):
    index.write_text("Phishing ../data/1\n")
    assert read_index(index)[0].label == "phishing"
