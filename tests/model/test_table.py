import random
import struct
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hamstream.model.settings import ModelSettings
from hamstream.model.slots import FIELD_BITS
from hamstream.model.table import Table
from hamstream.model.wire import MAX_COUNT

HASHES = np.random.default_rng(0).integers(2**64, size=20_000, dtype=np.uint64)
FIELD = b"\1\0\0\0\0\x08"


def new_table(max_tokens=500):
    return Table(ModelSettings(max_tokens=max_tokens))


def counts_of(table, hashes):
    return table.read(table.keys(hashes)).tolist()


def records(changes):
    at = 0
    while at < len(changes):
        bucket, field, size = struct.unpack_from("<I6sB", changes, at)
        at += 11 + size
        yield bucket, field, changes[at - size : at]


def store(buckets, changes):
    """What Redis does with the changes."""
    for bucket, field, value in records(changes):
        buckets[bucket][field] = value
        if not value:
            del buckets[bucket][field]


def load(table, buckets, rng):
    for bucket in range(table.buckets):
        pairs = [field + value for field, value in buckets[bucket].items()]
        table.load_bucket(bucket, b"".join(rng.sample(pairs, len(pairs))))
    return table


def churn(table, rng, labels):
    for _ in range(labels):
        mail = HASHES[rng.sample(range(3000), 80)]
        table.add(table.keys(mail), rng.randrange(2), rng.randrange(1, 4), MAX_COUNT)


# These share a bucket, and their homes lie at both of its ends, so probes collide and wrap.
CROWD = np.array([n << 8 | (253 + n) % 6 + 253 & 255 for n in range(60)], np.uint64)
edits = st.tuples(st.sets(st.integers(0, 59), min_size=1), st.integers(0, 1), st.integers(-3, 3))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(edits, max_size=20))
def test_colliding_tokens_keep_their_own_counts(steps):
    table, expected = new_table(), np.zeros((60, 2), int)
    for chosen, cls, amount in steps:
        rows = sorted(chosen)
        if amount > 0:
            table.add(table.keys(CROWD[rows]), cls, amount, MAX_COUNT)
        else:
            table.subtract(table.keys(CROWD[rows]), cls, -amount)
        expected[rows, cls] = np.maximum(expected[rows, cls] + amount, 0)
    assert counts_of(table, CROWD) == expected.tolist()
    assert table.tokens == expected.any(axis=1).sum()


@pytest.mark.parametrize("max_tokens", [100, 126, 1000])
def test_no_bucket_outgrows_its_share_even_within_one_label(max_tokens):
    table, buckets = new_table(max_tokens), defaultdict(dict)
    table.add(table.keys(HASHES[:4000]), 1, 1, MAX_COUNT)
    store(buckets, table.take_changes())
    assert table.tokens == sum(map(len, buckets.values())) == max_tokens
    assert max(map(len, buckets.values())) <= 128


def test_pruning_keeps_strong_tokens_and_gives_new_ones_time():
    table = new_table(5000)
    table.add(table.keys(HASHES[:500]), 0, 1000, MAX_COUNT)
    table.add(table.keys(HASHES[500:15_000]), 0, 50, MAX_COUNT)
    for start in range(15_000, 15_200, 50):
        table.add(table.keys(HASHES[start : start + 50]), 1, 1, MAX_COUNT)
    assert counts_of(table, HASHES[:500]) == [[1000, 0]] * 500
    # Always dropping the very weakest would leave one newcomer in each of the 40 buckets.
    assert counts_of(table, HASHES[15_000:15_200]).count([0, 1]) > 2 * table.buckets


def test_pruning_does_not_depend_on_how_the_table_was_filled():
    live, buckets = new_table(), defaultdict(dict)
    churn(live, random.Random(1), 30)
    store(buckets, live.take_changes())
    loaded = load(new_table(), buckets, random.Random(2))
    for start in range(0, 3000, 100):
        live.add(live.keys(HASHES[start : start + 100]), 1, 2, MAX_COUNT)
        loaded.add(loaded.keys(HASHES[start : start + 100][::-1].copy()), 1, 2, MAX_COUNT)
    assert (loaded.digest, loaded.take_changes()) == (live.digest, live.take_changes())


def test_changes_hold_each_touched_token_once_in_order_of_bucket():
    table = new_table()
    table.add(table.keys(HASHES[:30]), 0, 5, MAX_COUNT)
    table.add(table.keys(HASHES[:20]), 1, 300, MAX_COUNT)
    table.subtract(table.keys(HASHES[25:30]), 0, 5)
    assert table.changed == 30
    buckets, _, values = zip(*records(table.take_changes()), strict=True)
    assert list(buckets) == sorted(table.keys(HASHES[:30]) >> FIELD_BITS)
    assert sorted(values) == [b""] * 5 + [b"\5\0"] * 5 + [b"\5\xac\2"] * 20
    assert (table.changed, table.take_changes()) == (0, b"")


def test_a_torn_snapshot_heals_and_changes_may_repeat():
    live, buckets, rng, changes = new_table(), defaultdict(dict), random.Random(3), []
    for _ in range(12):
        churn(live, rng, 5)
        changes.append(live.take_changes())
        store(buckets, changes[-1])
    copy, most = load(new_table(), buckets, rng), 0
    for change in changes[2:]:
        copy.apply(change)
        copy.apply(change)
        most = max(most, copy.tokens)
    assert most > 500
    assert (copy.digest, copy.tokens, copy.changed) == (live.digest, 500, 0)


def test_loading_a_bucket_replaces_what_it_held():
    table = new_table()
    churn(table, random.Random(4), 5)
    assert (load(table, defaultdict(dict), random.Random(4)).tokens, table.digest) == (0, 0)


def test_the_digest_tells_tokens_classes_and_counts_apart():
    digests = set()
    for token, cls, amount in ((0, 0, 1), (1, 0, 1), (0, 1, 1), (0, 0, 2)):
        table = new_table()
        table.add(table.keys(HASHES[token : token + 1]), cls, amount, MAX_COUNT)
        digests.add(table.digest)
    assert len(digests - {0}) == 4


def test_counts_are_halved_at_the_ceiling():
    table, copy = new_table(), new_table()
    table.add(table.keys(HASHES[:1]), 0, 1000, MAX_COUNT)
    table.add(table.keys(HASHES[:2]), 1, MAX_COUNT, MAX_COUNT)
    table.add(table.keys(HASHES[:1]), 1, 1, MAX_COUNT)
    copy.apply(table.take_changes())
    assert counts_of(copy, HASHES[:2]) == [[500, 2**31], [0, MAX_COUNT]]


@pytest.mark.parametrize(
    "bad",
    [
        pytest.param(b"\0\0\0", id="cut head"),
        pytest.param(b"\0\0\0\0" + FIELD + b"\2\1", id="cut value"),
        pytest.param(b"\13\0\0\0" + FIELD + b"\2\1\1", id="no such bucket"),
        pytest.param(b"\0\0\0\0" + bytes(6) + b"\2\1\1", id="not a field"),
        pytest.param(b"\0\0\0\0" + FIELD + b"\3\1\1\1", id="three classes"),
        pytest.param(b"\0\0\0\0" + FIELD + b"\6\1\xff\xff\xff\xff\x7f", id="too large a count"),
    ],
)
def test_malformed_changes_are_refused_whole(bad):
    table, good = new_table(), b"\0\0\0\0" + FIELD + b"\2\1\1"
    with pytest.raises(ValueError, match="not counts"):
        table.apply(good + bad)
    assert table.tokens == 0
    table.apply(good)
    assert table.tokens == 1


def test_malformed_buckets_are_refused():
    flood = b"".join(struct.pack("<H", n) + FIELD[2:] + b"\1\1" for n in range(300))
    for bucket, data, why in (
        (0, FIELD + b"\1", "not counts"),
        (11, b"", "no b"),
        (0, flood, "more"),
    ):
        with pytest.raises(ValueError, match=why):
            new_table().load_bucket(bucket, data)
