import asyncio
from types import SimpleNamespace

import pytest
from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from hypothesis import given
from hypothesis import strategies as st

from hamstream.errors import Reject
from hamstream.kafka import fetch, record_batch
from tests.support.batches import CODECS, batch

FIELDS = "topic", "partition", "offset", "timestamp", "key", "value", "headers"
LARGE = b"a" * (2 << 20)


@pytest.fixture(autouse=True)
def installed():
    fetch.consumer_options()
    fetch._failed_checksums.clear()


def fetched(data, position=0, ours=True):
    room = fetch.consumer_options()["value_deserializer"] if ours else None
    part, batches = TopicPartition("topic", 3), fetcher.MemoryRecords(data)
    return fetcher.PartitionRecords(part, batches, [], position, None, room, not ours, 1)


def fields(records):
    return [[getattr(record, name) for name in FIELDS] for record in records]


@pytest.mark.parametrize("compression", CODECS)
@pytest.mark.parametrize("value", [b"small", LARGE], ids=["small", "large"])
def test_our_records_say_what_aiokafkas_say_and_other_consumers_keep_theirs(compression, value):
    extras = {"key": b"key", "headers": [("grün".encode(), b"a"), (b"id", None)]}
    data = batch([b"skipped", value, None, b""], 5, compression, **extras)
    data += batch([b"next"], 9) + batch([b"cut off"], 10)[:-3]

    theirs = list(fetched(data, 6, ours=False))
    assert [type(record) for record in theirs] == [ConsumerRecord] * 4
    assert fields(fetched(data, 6)) == fields(theirs)


def test_batches_of_kafkas_older_format_are_read():
    builder = LegacyRecordBatchBuilder(1, 0, 1000)
    builder.append(4, 77, b"key", b"value")
    assert fields(fetched(bytes(builder.build()))) == [["topic", 3, 4, 77, b"key", b"value", ()]]


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_a_header_name_that_is_not_utf8_costs_no_record(compression):
    data = batch([b"one", b"two"], 0, compression, headers=[(b"gr\xfcn", b"1"), (b"id", b"a")])
    assert [(it.value, it.headers) for it in fetched(data)] == [
        (value, (("gr\ufffdn", b"1"), ("id", b"a"))) for value in (b"one", b"two")
    ]


@pytest.mark.parametrize("headers", [2000, 600_000])
def test_a_record_with_too_many_headers_keeps_the_first(headers):
    (record,) = fetched(batch([b"mail"], 0, "zstd", headers=[(b"", b"")] * headers))
    assert (record.value, len(record.headers)) == (b"mail", record_batch.MAX_HEADERS)


@pytest.mark.parametrize("compression", [it for it in CODECS if it != "none"])
def test_a_batch_that_inflates_past_the_limit_gives_a_fault_for_each_record(
    compression, monkeypatch
):
    monkeypatch.setattr(record_batch, "MAX_INFLATED_BYTES", 3 << 20)
    data = batch([LARGE], 0, compression) + batch([LARGE] * 2, 1, compression) + batch([b"a"], 3)

    first, *faults, last = fetched(data)
    assert (first.value, last.value) == (LARGE, b"a")
    assert [(it.offset, it.value, it.fault.reason, it.fault.detail) for it in faults] == [
        (offset, b"", "too_large", "the batch of offsets 1 to 2 inflates to over 3 MiB")
        for offset in (1, 2)
    ]


@pytest.mark.parametrize("at", [22, 24, 70], ids=["attributes", "last offset", "records"])
def test_a_damaged_batch_is_fetched_again_and_then_passed(at):
    damaged = bytearray(batch([b"second", b"third"], 1))
    damaged[at] ^= 0x20
    data = batch([b"first"]) + damaged + batch([b"fourth"], 3)

    once = fetched(data)
    assert [it.value for it in once] == [b"first"]
    assert once.next_fetch_offset == 1
    assert [(it.offset, it.fault.reason if it.fault else it.value) for it in fetched(data)] == [
        (0, b"first"),
        (1, "undecodable"),
        (2, "undecodable"),
        (3, b"fourth"),
    ]


@pytest.mark.parametrize("zeroed", [False, True], ids=["last offset", "length"])
def test_a_damaged_header_at_the_end_of_a_fetch_skips_no_sound_record(zeroed):
    damaged = bytearray(batch([b"second"], 1))
    damaged[24] ^= 1
    data = batch([b"first"]) + (bytes(len(damaged)) if zeroed else damaged)

    assert len(list(fetched(data))) == 1
    again = fetched(data)
    assert [(it.offset, bool(it.fault)) for it in again] == [(0, False), (1, True)]
    assert again.next_fetch_offset == 2


@given(st.sampled_from(list(CODECS)), st.integers(21, 200), st.binary(max_size=12), st.booleans())
def test_a_broken_batch_raises_nothing_but_a_reject(compression, at, junk, cut):
    data = batch([b"abc" * 20] * 2, 0, compression, headers=[(b"id", b"a")])
    at = min(at, len(data))
    broken = data[:at] + junk + (b"" if cut and at > 61 else data[at + len(junk) :])
    try:
        records = list(record_batch.decode("t", 0, record_batch.inflate(memoryview(broken))))
    except Reject as reject:
        assert reject.reason in ("undecodable", "too_large")  # noqa: PT017
    else:
        assert len(records) <= 2


@pytest.mark.parametrize(
    ("size", "broker", "key", "waits"),
    [
        (10, 1, 1, True),
        (4 << 20, 1, 1, False),
        (0, 1, 1, False),
        (10, 2, 1, False),
        (10, 1, 3, False),
    ],
    ids=["the next fetch", "a backlog", "a quiet time", "another broker", "another request"],
)
async def test_only_a_fetch_that_follows_a_small_reply_waits(size, broker, key, waits):
    async def send(broker, request):
        return SimpleNamespace(topics=[("topic", [(0, bytes(size)), (1, None)])])

    consumer = SimpleNamespace(_client=SimpleNamespace(send=send))
    fetch.pace(consumer, 1000)
    await consumer._client.send(1, SimpleNamespace(API_KEY=1))
    second = asyncio.create_task(consumer._client.send(broker, SimpleNamespace(API_KEY=key)))
    await asyncio.sleep(0)
    assert second.cancel() == waits
