"""What became of labels: each model's capped stream, and one for what intake refused."""

from collections import Counter
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from hamstream.store.connection import Connection

_REFUSALS_KEPT = 200  # batches


class Outcome(Struct, array_like=True, gc=False):
    receipt: str | None
    label: str | None
    result: str
    detail: str | None = None


_decode = msgspec.msgpack.Decoder(list[Outcome]).decode


def model_prefix(namespace: str, model: str) -> str:
    """The braces keep a model's keys in one slot of a Cluster."""
    return f"{{{namespace}:{model}}}:"


class Outcomes:
    def __init__(self, redis: Connection, namespace: str) -> None:
        self._redis = redis
        self._namespace = namespace
        self._refusals = f"{namespace}:refusals"
        self._read_up_to: dict[str, bytes] = {}

    async def refuse(self, outcomes: Sequence[Outcome]) -> None:
        value = msgspec.msgpack.encode(outcomes)
        await self._redis.run(
            "XADD", self._refusals, "MAXLEN", _REFUSALS_KEPT, "*", "outcomes", value
        )

    async def recent(self, model: str | None, batches: int) -> list[tuple[int, Outcome]]:
        """With their times in milliseconds, oldest first. `unread` goes on after them."""
        found = []
        for stream in self._streams(model):
            entries = await self._redis.run("XREVRANGE", stream, "+", "-", "COUNT", batches)
            for name, (_, value) in reversed(entries):
                self._read_up_to[stream] = name
                found += [(int(name.partition(b"-")[0]), outcome) for outcome in _decode(value)]
        return sorted(found, key=lambda pair: pair[0])

    async def unread(self, model: str | None) -> list[Outcome]:
        found = []
        for stream in self._streams(model):
            after = self._read_up_to.get(stream, b"0")
            for name, (value,) in await self._redis.entries_after(stream, after):
                self._read_up_to[stream] = name
                found += _decode(value)
        return found

    async def held_since(self, model: str, time_ms: int) -> Counter[str | None]:
        """Count held labels by reason, as far back as the stream reaches. It only needs XREAD."""
        held, after = Counter[str | None](), b"%d" % time_ms
        while entries := await self._redis.entries_after(self._streams(model)[1], after):
            after = entries[-1][0]
            outcomes = (it for _, (value,) in entries for it in _decode(value))
            held.update(it.detail for it in outcomes if it.result == "held")
        return held

    def _streams(self, model: str | None) -> list[str]:
        own = [f"{model_prefix(self._namespace, model)}outcomes"] if model else []
        return [self._refusals, *own]
