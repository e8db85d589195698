import pytest

from hamstream.settings import RedisSettings
from hamstream.store.connection import Connection
from hamstream.store.ids import IdIndex


@pytest.fixture
async def redis(redis_url):
    async with Connection(RedisSettings(url=redis_url)) as connection:
        yield connection


async def fill(index, count, batch):
    for first in range(0, count, batch):
        numbers = range(first, first + batch)
        ids, partitions = [f"mail-{n}" for n in numbers], [n % 5 for n in numbers]
        offsets = [2**40 + n for n in numbers]
        assert await index.add(ids, partitions, offsets, {0: (first, first + batch)})


async def test_the_latest_ids_are_found_and_the_oldest_are_dropped(redis, namespace):
    index = IdIndex(redis, namespace, size=800)
    await fill(index, 3000, 50)
    found = await index.find([f"mail-{n}" for n in range(3000)] + ["unknown"])
    assert found == {f"mail-{n}": (n % 5, 2**40 + n) for n in range(2100, 3000)}


async def test_an_id_that_is_used_again_names_its_latest_mail(redis, namespace):
    index = IdIndex(redis, namespace, size=8)
    for offset in range(12):
        await index.add(["same", "same"], [1, 2], [offset, offset], {0: (offset, offset + 1)})
        assert await index.find(["same"]) == {"same": (2, offset)}


async def test_all_places_of_an_id_are_found_once_and_the_latest_first(redis, namespace):
    index = IdIndex(redis, namespace, size=80)
    await index.add(["same", "other", "same", "same"], [0, 0, 1, 0], [5, 6, 7, 5], {0: (0, 4)})
    await index.add(["same"], [2], [0], {0: (4, 5)})
    assert await index.find_all("same") == [(2, 0), (0, 5), (1, 7)]
    assert await index.find_all("unknown") == []


async def test_a_write_from_another_offset_changes_nothing(redis, namespace):
    index = IdIndex(redis, namespace, size=100)
    assert await index.add(["a"], [0], [1], {3: (0, 10)})
    assert not await index.add(["b"], [0], [2], {2: (0, 5), 3: (0, 10)})
    assert await index.offsets() == {3: 10}
    assert await index.find(["a", "b"]) == {"a": (0, 1)}


async def test_a_mail_takes_at_most_40_bytes(redis, namespace):
    await fill(IdIndex(redis, namespace, size=5_000_000), 50_000, 1000)
    keys = await redis.run("KEYS", f"{{{namespace}/ids}}:*")
    assert 14 < sum(await redis.run_all([("MEMORY USAGE", key) for key in keys])) / 50_000 <= 40
