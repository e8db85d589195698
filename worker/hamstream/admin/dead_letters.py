"""Reads dead letters, and sends their records back to where they came from."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection
from typing import NamedTuple

from hamstream.kafka.cluster import Cluster
from hamstream.kafka.dead import origin, retried
from hamstream.kafka.producer import Destination, Outgoing, Producer
from hamstream.kafka.reader import Reader, ranges_of
from hamstream.mail.records import DeadLetter, Decoder, Record, Source
from hamstream.settings import Settings

_letters = Decoder(DeadLetter)


class Filter(NamedTuple):
    reasons: Collection[str]  # none means all
    since_ms: int | None
    until_ms: int | None


async def dead_letters(
    cluster: Cluster, settings: Settings, wanted: Filter
) -> AsyncIterator[list[tuple[Record, DeadLetter]]]:
    """Those that the topic holds now, oldest first."""
    topic = settings.topic("dead")
    ranges = await ranges_of(cluster, topic, wanted.since_ms, wanted.until_ms)
    async with Reader(cluster) as reader:
        async for chunk in reader.read(topic, ranges):
            found = [(record, read_letter(record)) for record in chunk.records]
            yield [it for it in found if not wanted.reasons or it[1].reason in wanted.reasons]


def read_letter(record: Record) -> DeadLetter:
    try:
        return _letters.decode(record.value or b"")
    except ValueError:
        return DeadLetter("not_a_dead_letter", "another program wrote it", Source.of(record))


async def retry(
    cluster: Cluster, settings: Settings, wanted: Filter, dry_run: bool
) -> Counter[str]:
    """Counts those `retried`, and those `gone`, whose record neither the letter nor Kafka has.

    A record that came back as a dead letter after an earlier retry is sent once, not twice.
    """
    inputs = settings.topic("events"), settings.topic("feedback")
    counts, seen = Counter(retried=0, gone=0), set()
    async with Producer(settings.kafka) as producer, Reader(cluster) as originals:
        async for letters in dead_letters(cluster, settings, wanted):
            outgoing: dict[Destination, list[Outgoing]] = defaultdict(list)
            for record, letter in letters:
                if (first := origin(record, letter)) in seen:
                    continue
                seen.add(first)
                source, again = letter.source, None
                if source.topic in inputs:
                    again = await _again(originals, record, letter)
                counts["retried" if again else "gone"] += 1
                if again and not dry_run:
                    outgoing[source.topic, source.partition].append(again)
                if outgoing and letter.value is None:  # it may be large, so it does not wait
                    await producer.publish(outgoing)
                    outgoing.clear()
            if outgoing:
                await producer.publish(outgoing)
    return counts


async def _again(originals: Reader, record: Record, letter: DeadLetter) -> Outgoing | None:
    if letter.value is not None:
        return retried(record, letter, letter.value)
    source = letter.source
    found = [it async for it in originals.pick(source.topic, source.partition, [source.offset])]
    if found and found[0].value and Source.of(found[0]) == source:
        return retried(found[0], letter, found[0].value)
    return None
