import pytest

from hamstream.errors import Stop
from hamstream.files.rules import read_rule_file
from hamstream.model.rules import Rule

LINE = '{"action": "Block", "sender": "@Pests.example", "tenant": 7, "recipient": null}'


def read(folder, *lines):
    (path := folder / "rules.jsonl").write_text("\r\n".join(lines), "utf-8-sig")
    return read_rule_file(str(path), lambda rule: None)


def test_a_file_may_come_from_windows_and_repeat_a_rule(tmp_path):
    assert read(tmp_path, LINE, "", LINE) == [Rule("block", "@pests.example", "7")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (LINE.replace("Block", "allow"), "contradicts line 1"),
        (LINE.replace("Block", "deny"), "deny"),
        (LINE.replace("tenant", "tennant"), "tennant"),
        (LINE.replace("@", ""), "neither an address nor a domain"),
        (LINE[:-1], "truncated"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    with pytest.raises(Stop, match=f"line 2: .*{message}"):
        read(tmp_path, LINE, line)
