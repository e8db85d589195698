"""Forks the processes of a replay. They share the loaded models, so all use one version."""

import multiprocessing
import os
import signal
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait

import uvloop

from hamstream.admin.replay.pieces import Piece
from hamstream.admin.replay.work import Plan, Report, work
from hamstream.errors import Retry, Stop
from hamstream.ops.memory import tune_memory

_FORK = multiprocessing.get_context("fork")


class Pool:
    """`left` holds the pieces that are not done, from which an interrupted replay can resume."""

    def __init__(self, plan: Plan, shares: Sequence[Sequence[Piece]]) -> None:
        self._plan = plan
        self._shares = shares
        self._left = {piece: piece for share in shares for piece in share}
        self._pipes: list[Connection] = []
        self._children: list[multiprocessing.process.BaseProcess] = []

    @property
    def left(self) -> list[Piece]:
        return [piece for piece in self._left.values() if piece.offsets]

    def start(self) -> None:
        for share in self._shares:
            ours, theirs = _FORK.Pipe(duplex=False)
            self._pipes.append(ours)
            self._children.append(_FORK.Process(target=self._child_main, args=(share, theirs)))
            self._children[-1].start()
            theirs.close()

    def stop(self) -> None:
        for child in self._children:
            child.kill()
            child.join()

    def reports(self) -> Iterator[Report]:
        """Pass each to `mark_done` before asking for the next."""
        while self.left:
            ready = wait(self._pipes)
            for pipe in [pipe for pipe in self._pipes if pipe in ready]:
                try:
                    report = pipe.recv()
                except EOFError, OSError:
                    raise Stop("a process of the replay died") from None
                if isinstance(report, Exception):
                    raise report
                if report is None:
                    self._pipes.remove(pipe)
                else:
                    yield report

    def mark_done(self, report: Report) -> int:
        """Returns how many offsets the report covers."""
        partition, offsets = self._left[report.piece]
        self._left[report.piece] = Piece(partition, range(report.position, offsets.stop))
        return report.position - offsets.start

    def _child_main(self, share: Sequence[Piece], pipe: Connection) -> None:
        """The parent ends it. If the parent is gone, the next report fails and it ends itself."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        for other in self._pipes:
            other.close()
        tune_memory()
        try:
            try:
                uvloop.run(work(self._plan, share, pipe.send))
                pipe.send(None)
            except (Retry, Stop) as error:
                pipe.send(Stop(str(error)))
        except BrokenPipeError:
            os._exit(1)
