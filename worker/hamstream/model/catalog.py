"""Which models exist, how each is defined, and which is active. Stored formats; imports no numpy.

The catalog is made by applying a compacted topic's entries in order. Each definition has its own
key, and the first one of a name wins. Any other entry replaces the last one with its key.

Scorers of the last release read these entries during an upgrade, and stop at one that they cannot
decode. So add fields with defaults, and keep the format and the stored names.
"""

import bisect
import itertools
import time
import uuid
from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from hamstream.errors import Stop
from hamstream.mail.journal import SELF, TRAINING
from hamstream.model.rules import RuleChange
from hamstream.model.settings import ModelSettings

CATALOG_FORMAT = 1
# Raise it with any change to what the journal's labels make of a model: its tokens, its arithmetic,
# its ledger or its layout in Redis. Learners then build older models again.
ALGORITHM_VERSION = 3

Spans = tuple[tuple[int, int], ...]  # sorted, apart, each [first, end)


class Outdated(Stop):
    """The model has an older algorithm than this release, and must be built again."""


class Definition(Struct, frozen=True):
    """With a prefix of the journal, this decides every count of a model. It never changes."""

    name: str
    id: str
    created_ms: int
    settings: ModelSettings
    algorithm: int = field(name="tokenizer")  # the stored name
    excluded_reporters: tuple[str, ...] = ()
    erased: Spans = ()  # journal offsets that it never learns
    lost: Spans = ()  # the same, for records that are gone or unreadable
    first: bool = False  # active until some model is promoted
    trusted_reporters: tuple[str, ...] = (TRAINING,)  # whose labels have no limits

    @classmethod
    def new(cls, name: str, settings: ModelSettings, **rest: Any) -> Definition:
        now_ms = int(time.time() * 1000)
        return cls(name, uuid.uuid4().hex, now_ms, settings, ALGORITHM_VERSION, **rest)

    def renewed(self, name: str) -> Definition:
        """The same settings and reporters under another name, with this release's algorithm."""
        new = Definition.new(name, self.settings)
        fields = {
            key: getattr(new, key) for key in ("name", "id", "created_ms", "algorithm", "first")
        }
        return replace(self, **fields)

    def skips(self, first: int, count: int = 1) -> bool:
        return covers(self.erased, first, count) or covers(self.lost, first, count)

    @property
    def learns_verdicts(self) -> bool:
        return self.settings.kind == "weighted" and SELF not in self.excluded_reporters

    @property
    def usable(self) -> bool:
        return self.algorithm == ALGORITHM_VERSION

    @property
    def outdated(self) -> bool:
        return self.algorithm < ALGORITHM_VERSION

    def require_usable(self) -> None:
        problem = f"model {self.name} has algorithm {self.algorithm}, not {ALGORITHM_VERSION}"
        if self.outdated:
            raise Outdated(
                f"{problem}: an older release built it",
                "a learner of this release upgrades the active model by itself, and "
                f"`hamstream model promote {self.name}` upgrades any",
            )
        if not self.usable:
            raise Stop(
                f"{problem}: a newer release built it",
                "upgrade hamstream, or run `hamstream model rebuild NAME` and promote NAME",
            )


def covers(spans: Spans, first: int, count: int = 1) -> bool:
    at = bisect.bisect(spans, first, key=lambda span: span[0]) if spans else 0
    return at > 0 and first + count <= spans[at - 1][1]


def merge_spans(spans: Iterable[tuple[int, int]]) -> Spans:
    merged: list[tuple[int, int]] = []
    for first, end in sorted(spans):
        if merged and first <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif first < end:
            merged.append((first, end))
    return tuple(merged)


class Mark(Struct, frozen=True, array_like=True):
    """Identifies a journal record that a model has learned, by its offset and unique key."""

    offset: int
    key: bytes


class Progress(Struct, frozen=True):
    """How far a model has read. A journal that lacks one of the marks has been replaced."""

    version: int = 0
    first: Mark | None = None
    last: Mark | None = None


class Entry(Struct, frozen=True, omit_defaults=True):
    """One record of the topic. It says one of four things about the model `name`, or sets a rule.

    A rule holds for every model. It names one because release 0.1 stops at an entry that does not.
    """

    format: int
    name: str
    definition: Definition | None = None
    progress: Progress | None = None
    promoted: bool = False
    dropped: bool = False
    rule: RuleChange | None = None  # kept apart from the `Catalog`, which is copied often

    @classmethod
    def of(cls, name: str, **fact: Any) -> Entry:
        return cls(CATALOG_FORMAT, name, **fact)

    @property
    def key(self) -> bytes:
        if self.rule:
            return f"rule:{self.rule.key.hex()}".encode()
        if self.definition:
            return f"model:{self.definition.id}".encode()
        if self.promoted:
            return b"active"
        return f"{'dropped' if self.dropped else 'progress'}:{self.name}".encode()


class Catalog(Struct):
    format: int = CATALOG_FORMAT
    revision: int = 0  # the topic's next offset
    definitions: dict[str, Definition] = {}
    committed: dict[str, Progress] = {}
    dropped: set[str] = set()
    active_name: str | None = None

    def add(self, entry: Entry) -> None:
        if entry.definition and entry.name not in self.definitions:
            self.definitions[entry.name] = entry.definition
            if entry.definition.first and self.active_name is None:
                self.active_name = entry.name
        if entry.progress and entry.progress.version >= self.progress(entry.name).version:
            self.committed[entry.name] = entry.progress
        if entry.promoted:
            self.active_name = entry.name
        if entry.dropped:
            self.dropped.add(entry.name)

    @property
    def active(self) -> Definition | None:
        return self.definitions.get(self.active_name or "")

    @property
    def models(self) -> list[Definition]:
        return [model for name, model in self.definitions.items() if name not in self.dropped]

    @property
    def classes(self) -> set[str]:
        """Those that any model has."""
        return {name for model in self.models for name in model.settings.classes}

    def progress(self, name: str) -> Progress:
        return self.committed.get(name) or Progress()

    def upgrade_name(self, outdated: Definition) -> str:
        """All learners get the same name, so they build one model, and any can resume it."""
        stem = f"upgraded-to-{ALGORITHM_VERSION}-{outdated.id[:6]}"
        names = (f"{stem}-{attempt}" if attempt > 1 else stem for attempt in itertools.count(1))
        return next(name for name in names if name not in self.dropped)

    def model(self, name: str | None = None) -> Definition:
        """The model of that name, or the active one."""
        if name is None:
            if self.active is None:
                raise Stop("there is no model yet", "start `hamstream run`, and train it")
            return self.active
        if name in self.dropped or name not in self.definitions:
            names = ", ".join(model.name for model in self.models) or "none"
            raise Stop(f"there is no model named {name} (models: {names})")
        return self.definitions[name]
