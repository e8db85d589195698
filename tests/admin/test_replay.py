import asyncio
import json
import random
import signal
import subprocess
import time

import msgpack
import pytest
from aiokafka import AIOKafkaProducer

from deploy.local import mailgen
from deploy.local.deployment import HAMSTREAM, eventually
from hamstream.admin.replay.pieces import Selection, divide, format_offsets, select_pieces
from hamstream.errors import BadUsage
from hamstream.kafka.cluster import Cluster, Layout

rng = random.Random(4)
CAMPAIGN = {f"campaign-{n}": mailgen.campaign(rng) for n in range(50)}
OTHERS = {f"other-{n}": (mailgen.ham, mailgen.spam)[n % 2](rng) for n in range(1000)}


def events(mails):
    return [{"id": name, "raw": raw} for name, raw in mails.items()]


@pytest.fixture(scope="module")
def live(trained):
    """The verdicts given before a campaign was reported. Model `then` is from that time."""
    trained.produce("events", [*events(CAMPAIGN), b"junk"], partition=0)
    trained.produce("events", events(OTHERS), partition=1)
    verdicts = trained.verdicts([*CAMPAIGN, *OTHERS])
    trained.produce("feedback", [{"label": "spam", "id": name} for name in list(CAMPAIGN)[:40]])
    trained.wait_for_scorer(1040)
    trained.run("model", "rebuild", "then", "--until", verdicts[0]["model_version"])
    return {verdict["id"]: verdict for verdict in verdicts}


def by_id(verdicts):
    found = {verdict["id"]: verdict for verdict in verdicts}
    assert len(found) == len(verdicts)
    return found


def test_a_model_rebuilt_until_a_verdicts_version_gives_that_verdict_again(trained, live):
    done = trained.run("replay", "--model", "then", "--since", "1h", "--processes", 3)
    again = by_id(list(map(json.loads, done.stdout.splitlines())))
    assert again == {name: verdict | {"model": "then"} for name, verdict in live.items()}
    assert "1 records are no mail events" in done.stderr


def test_changed_keeps_only_mail_whose_label_is_another_now(trained, live):
    now = by_id(trained.lines("replay"))
    expected = {
        name: verdict | {"previous_label": live[name]["label"]}
        for name, verdict in now.items()
        if verdict["label"] != live[name]["label"]
    }
    assert len(expected.keys() & CAMPAIGN.keys()) > 40
    assert by_id(trained.lines("replay", "--changed", "--processes", 2)) == expected


def test_compare_counts_changes_and_tells_learned_labels_from_new_ones(trained, live):
    (facts,) = trained.lines("replay", "--compare", "then", "default", "--partitions", 0)
    to_spam = [change for change in facts["changes"] if change["to"] == "spam"]
    assert (facts["mails"], sum(change["count"] for change in to_spam) > 40) == (50, True)
    assert to_spam[0]["examples"][0]["id"] in CAMPAIGN
    then, default = facts["models"]
    missed = sum(live[name]["label"] == "ham" for name in list(CAMPAIGN)[:40])
    assert (then["not_learned"]["mails"], then["not_learned"]["spam_missed"]) == (40, missed)
    assert (default["not_learned"]["mails"], default["already_learned"]["mails"]) == (0, 40)
    text = trained.run("replay", "--compare", "then", "default", "--partitions", 0).stdout
    assert f"{facts['changed']} of 50 verdicts change from then (version 1000)" in text


def test_replay_to_a_topic_leaves_the_live_topic_and_group_alone(trained, live):
    async def committed():
        async with Cluster(trained.settings.kafka) as cluster:
            found = await cluster.committed(
                trained.settings.group("scorer"), trained.settings.topic("events")
            )
            return [found[partition].offset for partition in (0, 1)]

    eventually(lambda: asyncio.run(committed()) == [51, 1000])
    topic = f"{trained.settings.namespace}.again"
    (summary,) = trained.lines("replay", "--offsets", "1:10-30", "--to", topic)
    assert summary["written"] == 20
    assert [it["id"] for it in trained.values(topic)] == list(OTHERS)[10:30]
    assert (len(trained.records("verdicts")), asyncio.run(committed())) == (len(live), [51, 1000])
    trained.run("replay", "--to", trained.settings.topic("events"), status=2)


def test_an_interrupted_replay_says_where_to_go_on(trained, live):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(
        [*HAMSTREAM, "replay"], env=trained.environment(clues=20), **pipes
    ) as replay:
        start = replay.stdout.read(1)  # it cannot finish, since its output is not being read
        replay.send_signal(signal.SIGINT)
        rest, said = replay.communicate()
    assert replay.returncode == -signal.SIGINT
    offsets = said.decode().partition("--offsets ")[2].split()[0]
    first = list(map(json.loads, (start + rest).splitlines()))
    assert by_id(first + trained.lines("replay", "--offsets", offsets)).keys() == live.keys()


def test_replay_ends_on_empty_transactional_and_cut_ranges(trained, live, namespace):
    topic, brokers = f"{namespace}.odd", trained.settings.kafka.brokers

    async def fill():
        async with Cluster(trained.settings.kafka) as cluster:
            assert not await cluster.create(Layout(topic, 2, 1, {}))
        async with AIOKafkaProducer(bootstrap_servers=brokers, transactional_id=namespace) as it:
            for name in ("cut", "kept", "aborted"):
                await it.begin_transaction()
                await it.send_and_wait(topic, msgpack.packb({"id": name, "text": "a"}), partition=0)
                await (it.abort_transaction() if name == "aborted" else it.commit_transaction())

    asyncio.run(fill())
    trained.expire(topic, 0, before=1)
    done = trained.run("replay", topics_events=topic)
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == ["kept"]
    assert "retention has cut partition 0" in done.stderr
    assert trained.lines("replay", "--since", "2099-01-01T00:00:00Z") == []


def test_a_time_range_holds_among_timestamps_that_producers_set(trained, live, namespace):
    topic = f"{namespace}.dated"

    async def fill():
        async with Cluster(trained.settings.kafka) as cluster:
            assert not await cluster.create(Layout(topic, 1, 1, {}))
        async with AIOKafkaProducer(bootstrap_servers=trained.settings.kafka.brokers) as producer:
            for hours in (0, 2, 9, 3):
                value, ago_ms = msgpack.packb({"id": hours, "text": "a"}), hours * 3_600_000
                await producer.send_and_wait(
                    topic, value, timestamp_ms=int(time.time() * 1000) - ago_ms
                )

    asyncio.run(fill())
    found = trained.lines("replay", "--since", "4h", "--until", "1h", topics_events=topic)
    assert [verdict["id"] for verdict in found] == [2, 3]


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (Selection(), "0:0-51,1:0-1000"),
        (Selection(offsets="40-60"), "0:40-51,1:40-60"),
        (Selection(offsets="1:990-, 0:-3, 0:2-5"), "0:0-3,0:3-5,1:990-1000"),
        (Selection(partitions=[1, 2]), "1:0-1000"),
        (Selection(until_ms=1), ""),
        (Selection(offsets="0:9-3"), "takes"),
        (Selection(offsets="0:9"), "takes"),
        (Selection(offsets="7:0-3"), "no partition 7"),
        (Selection(since_ms=9, until_ms=3), "later than"),
    ],
)
async def test_a_range_is_fixed_and_shared_out_whole(trained, live, selection, expected):
    async with Cluster(trained.settings.kafka) as cluster:
        choosing = select_pieces(cluster, trained.settings.topic("events"), selection, pytest.fail)
        if expected[:1].isalpha():
            with pytest.raises(BadUsage, match=expected):
                await choosing
            return
        pieces = await choosing
    assert format_offsets(pieces) == expected
    shared = [piece for share in divide(pieces, 4) for piece in share]
    whole, parts = ([(p, n) for p, span in some for n in span] for some in (pieces, shared))
    assert sorted(parts) == whole
