"""Which offsets a replay covers. They are fixed at its start, so it always ends."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from hamstream.errors import BadUsage, Stop
from hamstream.kafka.cluster import Cluster
from hamstream.kafka.reader import ENDLESS, ranges_of

_PIECE = re.compile(r"(?:(\d{1,9}):)?(\d{1,18})?-(\d{1,18})?")


class Piece(NamedTuple):
    """A range of one partition."""

    partition: int
    offsets: range


class Selection(NamedTuple):
    since_ms: int | None = None
    until_ms: int | None = None
    offsets: str | None = None
    partitions: Collection[int] = ()

    @property
    def times_ms(self) -> range:
        return range(self.since_ms or -1, ENDLESS if self.until_ms is None else self.until_ms)


def format_offsets(pieces: Iterable[Piece]) -> str:
    """The pieces as the value of --offsets."""
    return ",".join(f"{part}:{it.start}-{it.stop}" for part, it in sorted(pieces, key=_place) if it)


async def select_pieces(
    cluster: Cluster, topic: str, selection: Selection, notice: Callable[[str], None]
) -> list[Piece]:
    if selection.times_ms.start > selection.times_ms.stop:
        raise BadUsage("--since is later than --until")
    # Times that producers set are in no order, so an early event may lie behind a late one.
    ordered = (await cluster.configs(topic)).get("message.timestamp.type") == "LogAppendTime"
    held = await ranges_of(
        cluster, topic, selection.since_ms, selection.until_ms if ordered else None
    )
    if not held:
        raise Stop(f"there is no topic {topic}")
    wanted = _parse(selection.offsets or "-", held)
    if unknown := {*selection.partitions, *(piece.partition for piece in wanted)} - held.keys():
        raise BadUsage(f"{topic} has no partition {min(unknown)}; it has 0 to {len(held) - 1}")

    starts = await cluster.starts(topic)
    pieces: list[Piece] = []
    for part, offsets in sorted(wanted, key=_place):
        if selection.partitions and part not in selection.partitions:
            continue
        if offsets.start < starts[part] == held[part].start:
            notice(f"retention has cut partition {part}: offsets before {starts[part]} are gone")
        covered = pieces[-1].offsets.stop if pieces and pieces[-1].partition == part else 0
        first = max(offsets.start, held[part].start, covered)
        if left := range(first, min(offsets.stop, held[part].stop)):
            pieces.append(Piece(part, left))
    return pieces


def divide(pieces: Sequence[Piece], processes: int) -> list[list[Piece]]:
    """An equal slice of every piece for each process, however few the partitions."""
    shares = [
        [
            Piece(
                part, offsets[len(offsets) * n // processes : len(offsets) * (n + 1) // processes]
            )
            for part, offsets in pieces
        ]
        for n in range(processes)
    ]
    return [own for share in shares if (own := [piece for piece in share if piece.offsets])]


def _parse(text: str, partitions: Collection[int]) -> list[Piece]:
    pieces = []
    for item in map(str.strip, text.split(",")):
        match = _PIECE.fullmatch(item)
        offsets = range(int(match[2] or 0), int(match[3] or ENDLESS)) if match else None
        if not item or not match or offsets is None or offsets.start > offsets.stop:
            raise BadUsage(f"--offsets takes [PARTITION:]FIRST-END, as in 0:100-200, not {item!r}")
        pieces += [Piece(part, offsets) for part in ([int(match[1])] if match[1] else partitions)]
    return pieces


def _place(piece: Piece) -> tuple[int, int]:
    return piece.partition, piece.offsets.start
