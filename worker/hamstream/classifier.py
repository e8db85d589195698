"""The API for scoring mail inside a Python program, with the live model."""

import asyncio
import operator
import os
import threading
from collections.abc import Coroutine, Iterable
from typing import Any, Self

from hamstream.engine.live import LiveModel
from hamstream.engine.servers import Servers
from hamstream.errors import BadUsage, Retry, Stop
from hamstream.files.batches import in_batches
from hamstream.kafka.clients import close_briefly, retrieve_error
from hamstream.mail.events import Event
from hamstream.mail.records import Verdict
from hamstream.ops.logs import library_log
from hamstream.settings import MAX_CLUES, Settings, load_settings
from hamstream.warm import warm

_LOAD_SECONDS = 120
_CANCEL_TRIES, _CANCEL_SECONDS = 5, 0.5


class Classifier:
    """Gives the verdicts that the service would, and publishes nothing.

        with Classifier() as classifier:  # or `async with`
            verdict = classifier.classify(raw, tenant="example.org")

    A thread keeps its copy of the model and the rules current. While Kafka or Redis is away, it
    answers from what it has. Any thread may call it. Settings come from the HAMSTREAM_* variables
    unless they are given.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or load_settings()
        self._opened_by: int | None = None  # the id of the process
        self._locks: dict[int, threading.Lock] = {}  # by process, as a fork may copy one held

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.open)

    async def __aexit__(self, *error: object) -> None:
        await asyncio.to_thread(self.close)

    def open(self) -> Self:
        """Load the model. Raises Retry if a server is away, and Stop if there is no model."""
        with self._lock():
            if self._opened_by != os.getpid():
                warm()
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
                self._thread.start()
                try:
                    self._in_thread(self._load())
                except BaseException:
                    self._end_thread()
                    raise
                self._opened_by = os.getpid()
        return self

    def close(self) -> None:
        with self._lock():
            if self._opened_by == os.getpid():
                self._opened_by = None
                self._end_thread()

    def classify(
        self,
        raw: bytes,
        *,
        tenant: str | None = None,
        recipient: str | list[str] | None = None,
        clues: int | None = None,
    ) -> Verdict:
        """The verdict on a whole message. `clues` is by default the setting of that name."""
        return self.classify_many([raw], tenant=tenant, recipient=recipient, clues=clues)[0]

    def classify_many(
        self,
        raws: Iterable[bytes],
        *,
        tenant: str | None = None,
        recipient: str | list[str] | None = None,
        clues: int | None = None,
    ) -> list[Verdict]:
        """The same for many messages, at far less cost. Each verdict's id is its place, from 0."""
        clues = self.settings.clues if clues is None else operator.index(clues)
        if not 0 <= clues <= MAX_CLUES:
            raise BadUsage(f"clues must be from 0 to {MAX_CLUES}")
        names = [tenant or "", *(recipient if isinstance(recipient, list) else [recipient or ""])]
        if not all(isinstance(name, str) for name in names):
            raise TypeError("the tenant must be a string, and the recipient one or a list of them")
        events = (
            Event(place, _checked(raw), tenant=tenant or None, recipient=recipient or None)
            for place, raw in enumerate(raws)
        )
        batches = in_batches(events, lambda event: len(event.raw))
        return [verdict for it in batches for verdict in self._classify_batch(it, clues)]

    def _lock(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def _classify_batch(self, events: list[Event], clues: int) -> list[Verdict]:
        with self._lock():
            if self._opened_by != os.getpid():
                raise Stop(
                    "the Classifier is not open in this process",
                    "use `with Classifier()` or call its open(), after any fork",
                )
            return self._in_thread(self._classify(events, clues))

    def _in_thread[T](self, work: Coroutine[Any, Any, T]) -> T:
        """In the thread that changes the copy, so that no batch sees half of a change."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _end_thread(self) -> None:
        self._in_thread(self._unload())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _classify(self, events: list[Event], clues: int) -> list[Verdict]:
        self._raise_what_stopped()
        return self._model.classify(events, clues)

    async def _load(self) -> None:
        self._tasks: list[asyncio.Task[None]] = []
        servers = self._servers = Servers(self.settings, keeps_rules=False)
        self._model = LiveModel(servers, log := library_log())
        active = (await servers.models.refresh()).model()
        active.require_usable()
        await servers.store(active).head()  # fails at once if Redis is away
        follower = self._model.follower
        self._tasks += map(asyncio.create_task, (servers.follow_catalog(log), follower.run()))
        deadline = self._loop.time() + _LOAD_SECONDS
        while follower.copy is None:
            self._raise_what_stopped()
            if self._loop.time() > deadline:
                raise Retry(f"Redis did not give the whole model in {_LOAD_SECONDS} s")
            await asyncio.sleep(0.01)

    def _raise_what_stopped(self) -> None:
        for task in self._tasks:
            if task.done():
                task.result()

    async def _unload(self) -> None:
        await _cancel(set(self._tasks))
        await close_briefly(self._servers.close())
        await _cancel(asyncio.all_tasks() - {asyncio.current_task()})


async def _cancel(tasks: set[asyncio.Task[Any]]) -> None:
    """Again and again, since a client misses a cancellation that comes together with its reply."""
    for _ in range(_CANCEL_TRIES):
        for task in tasks:
            task.add_done_callback(retrieve_error)
            task.cancel()
        if tasks:
            _, tasks = await asyncio.wait(tasks, timeout=_CANCEL_SECONDS)


def _checked(raw: bytes) -> bytes:
    if not isinstance(raw, bytes | bytearray | memoryview):
        raise TypeError(f"a mail must be bytes, not {type(raw).__name__}")
    return bytes(raw)
