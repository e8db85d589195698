import asyncio
import random

import pytest

from hamstream.engine.verdicts_at import VerdictFinder
from hamstream.kafka.cluster import Cluster
from hamstream.mail.records import Source
from tests.support.reporting import publish, verdict_record


def labels_at(deployment, sources):
    async def find():
        settings = deployment.settings
        async with (
            Cluster(settings.kafka) as cluster,
            VerdictFinder(cluster, settings.topic("verdicts")) as finder,
        ):
            return [(it := await finder.find(source)) and it.verdict.label for source in sources]

    return asyncio.run(find())


@pytest.mark.parametrize("time_ms", [1000, 2**42], ids=["long waiting", "clock ahead"])
def test_a_verdict_is_found_among_repeats_strangers_and_disorder(deployment, time_ms):
    deployment.create_topics()
    rng, offsets = random.Random(1), list(range(20_000))
    offsets.sort(key=lambda n: n + rng.randrange(1500))
    offsets[9000:9000] = offsets[8000:9000]
    values = [
        verdict_record("events", n, f"{part}-{n}", part, time_ms)
        for n in offsets
        for part in ((1, 5) if n % 7 == 0 else (1,))
    ]
    values[100:100] = [b"junk", verdict_record("another", 10_000, "wrong", 1, time_ms)]
    publish(deployment, "verdicts", values, partition=1)

    places = [(1, 0), (1, 19_999), (5, 14_000), *((1, n) for n in rng.sample(offsets, 10))]
    for timestamp in (time_ms, None):
        found = labels_at(deployment, [Source("events", *it, timestamp) for it in places])
        assert found == [f"{part}-{n}" for part, n in places]
    absent = [(1, 20_000, time_ms), (5, 1, time_ms), (0, 1, time_ms), (1, 1, 5)]
    assert labels_at(deployment, [Source("events", *it) for it in absent]) == [None] * 4
