"""TREC's index: one `LABEL PATH` a line, with paths relative to the index's folder.

The whole index is checked before any of it is returned, so a slip never leaves half a training.
"""

import codecs
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hamstream.errors import Stop
from hamstream.files.streams import opened, read_one_mail
from hamstream.mail.labels import normal_label

_PROBLEMS_SHOWN = 5
_QUOTED_CHARACTERS = 120
_LINE = re.compile(r"""(["']?)((?i:not )?[\w.-]+)\1\s+(["']?)(.+)\3""")


class Entry(NamedTuple):
    label: str
    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    def read(self) -> bytes:
        with opened(os.path.abspath(self.path)) as stream:
            return read_one_mail(stream)


def read_index(path: Path, classes: Sequence[str] | None = None) -> list[Entry]:
    """The entries in the index's order. Blank lines and lines that start with # are not entries.

    Without `classes`, any label is taken, in lower case: a synonym may yet turn out to be a class.
    """
    with opened(str(path)) as stream:
        text = os.fsdecode(stream.read().removeprefix(codecs.BOM_UTF8))
    if "\0" in text:
        raise Stop(f"{path}: not a text index of LABEL PATH lines; save it as UTF-8")
    entries, problems = [], []
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1):
        if line and not line.startswith("#"):
            try:
                entries.append(_entry(line, path.parent, classes))
            except ValueError as problem:
                problems.append(f"line {number}: {problem}")
    if problems:
        more = len(problems) - _PROBLEMS_SHOWN
        rest = f"; and {more:,} more ({len(problems):,} bad lines in all)" if more > 0 else ""
        raise Stop(f"{path}: {'; '.join(problems[:_PROBLEMS_SHOWN])}{rest}")
    if not entries:
        raise Stop(f"{path}: no LABEL PATH lines in this index")
    return entries


def _entry(line: str, folder: Path, classes: Sequence[str] | None) -> Entry:
    match = _LINE.fullmatch(line)
    if not match:
        raise ValueError(f"expected LABEL PATH with a space or tab between, found {_quoted(line)}")
    label = match[2].lower() if classes is None else normal_label(match[2], classes)
    name = match[4]
    if classes is not None and label not in classes:
        raise ValueError(f"the label {_quoted(match[2])} is not one of {', '.join(classes)}")
    for spelling in (name, name.replace("\\", "/")):
        if os.path.isfile(file := folder / spelling):
            if not os.access(file, os.R_OK):
                raise ValueError(f"no permission to read {_quoted(str(file))}")
            return Entry(label, file)
    cause = "a folder, not a file:" if os.path.isdir(file) else "no such file"
    raise ValueError(f"{cause} {_quoted(str(file))}")


def _quoted(text: str) -> str:
    return repr(text if len(text) <= _QUOTED_CHARACTERS else "…" + text[-_QUOTED_CHARACTERS:])
