"""Writes self-labels to the journal: the most informative of the verdicts that it is offered.

No self-label is owed, so it skips verdicts that exceed its rate, or came while it was not running.
"""

import itertools
import math
import time
from collections.abc import Sequence

import msgspec

from hamstream.engine.events_at import events_at
from hamstream.engine.servers import Servers
from hamstream.engine.verdict_sampler import SampledVerdict
from hamstream.kafka.journal import new_key
from hamstream.kafka.producer import Producer
from hamstream.kafka.reader import Reader
from hamstream.learning.self_labels import SelfLabelSelector, create_self_label
from hamstream.mail.events import Event
from hamstream.mail.mime import parse_with_fingerprints
from hamstream.mail.spamassassin import unwrapped
from hamstream.mail.tokens import tokenize
from hamstream.ops.clock import Turn

_DAY_SECONDS, _BURST_SECONDS = 86_400, 3600
_MIN_BATCH_SIZE = 10
_MAILS_PER_TIME_SLICE = 8  # then other tasks run, the scorer among them


class TokenBucket:
    """Spreads `per_day` over the day. It holds an hour's share at most, and starts full."""

    def __init__(self, per_day: int, now_seconds: float) -> None:
        self._rate = per_day / _DAY_SECONDS
        self._capacity = math.ceil(per_day * _BURST_SECONDS / _DAY_SECONDS)
        self._level, self._updated_seconds = float(self._capacity), now_seconds

    def get_available(self, now_seconds: float) -> int:
        refill = (now_seconds - self._updated_seconds) * self._rate
        self._level, self._updated_seconds = min(self._capacity, self._level + refill), now_seconds
        return int(self._level)

    def spend(self, count: int) -> None:
        self._level -= count


class SelfLabeller:
    def __init__(self, servers: Servers) -> None:
        per_day = servers.settings.self_learning.per_day
        # The most self-labels for one second's verdicts. It bounds the CPU that a burst takes.
        self.batch_size = max(_MIN_BATCH_SIZE, 2 * per_day // _DAY_SECONDS)
        self._servers = servers
        self._bucket = TokenBucket(per_day, time.monotonic())
        self._selector = SelfLabelSelector[SampledVerdict](self.batch_size)

    async def label_verdicts(
        self, verdicts: list[SampledVerdict], reader: Reader, producer: Producer
    ) -> None:
        """Offer `verdicts`, and publish self-labels for the best that the rate allows."""
        for verdict in filter(self._is_eligible, verdicts):
            self._selector.offer(verdict.probabilities, verdict)
        candidates = self._selector.take(self._bucket.get_available(time.monotonic()))
        self._bucket.spend(len(candidates))
        # A candidate may have waited, while another model was promoted.
        labels = {
            verdict.source: name for name, verdict in candidates if self._is_eligible(verdict)
        }
        events = await events_at(reader, self._servers.settings.topic("events"), labels)
        labelled_events = [
            (labels[event.source], event)
            for event in events.values()
            if isinstance(event, Event) and event.source in labels
        ]
        records, time_slice = [], Turn()
        for batch in itertools.batched(labelled_events, _MAILS_PER_TIME_SLICE, strict=False):
            records += [(new_key(), value, ()) for value in _encode_self_labels(batch)]
            await time_slice.pass_on()
        if records:
            await producer.publish({(self._servers.journal.topic, 0): records})

    def _is_eligible(self, verdict: SampledVerdict) -> bool:
        active = self._servers.catalog.model()
        # Mail from before an erasure may be what was erased, if it is replayed or was waiting.
        is_new = not active.erased or (verdict.source.timestamp or 0) >= active.created_ms
        return active.learns_verdicts and verdict.model == active.name and is_new


def _encode_self_labels(labelled_events: Sequence[tuple[str, Event]]) -> list[bytes]:
    raws = [bytes(event.raw) for _, event in labelled_events]
    mails, fingerprints = parse_with_fingerprints(raws)
    for i, raw in enumerate(raws):
        if (original := unwrapped(raw)) is not raw:  # a person's label would be on that mail
            fingerprints[i] = parse_with_fingerprints([original])[1][0]
    tokens, now_ms = tokenize(mails), int(time.time() * 1000)
    return [
        msgspec.msgpack.encode(
            create_self_label(
                label,
                fingerprints[i],
                mails.mail(i),
                tokens.of(i),
                now_ms,
                event.tenant,
                event.recipients,
            )
        )
        for i, (label, event) in enumerate(labelled_events)
    ]
