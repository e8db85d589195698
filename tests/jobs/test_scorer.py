import asyncio
import base64
import json
import math
import random
from collections import Counter

import msgpack
import pytest

from deploy.local import mailgen
from deploy.local.deployment import decode, eventually
from hamstream.client import Client, decode_verdict
from hamstream.files.index import read_index
from tests.support.records import schema

rng = random.Random(2)


def test_every_mail_that_is_sent_gets_exactly_one_verdict_of_its_class(trained, tmp_path):
    index = mailgen.write_corpus(tmp_path, 600, seed=2)
    truth = {str(entry.path): entry.label for entry in read_index(index)}
    assert [it["id"] for it in trained.lines("send", "--index", index)] == list(truth)
    trained.verdicts(truth)
    verdicts = [it for it in trained.values("verdicts") if it["id"] in truth]
    assert Counter(it["id"] for it in verdicts) == Counter(list(truth))
    right = sum(it["label"] == truth[it["id"]] for it in verdicts)
    wrong = sum(it["label"] not in (truth[it["id"]], "unsure") for it in verdicts)
    assert (right > 500, wrong < 6) == (True, True)


def test_a_verdict_carries_its_events_key_trace_tenant_meta_and_place(trained):
    headers = [("traceparent", b"00-abc-01"), ("authorization", b"private")]
    event = {"id": 41, "raw": mailgen.spam(rng), "tenant": "acme", "meta": {"queue": [1, 2]}}
    (sent,) = trained.produce("events", [event], partition=2, key=b"box", headers=headers)
    trained.produce("events", [{"id": "keyless", "text": "hello"}])
    verdict, _ = trained.verdicts([41, "keyless"])
    records = {decode(it.value)["id"]: it for it in trained.records("verdicts")}
    assert (records[41].key, records[41].partition) == (b"box", 2)
    assert (records[41].headers, records["keyless"].key) == (tuple(headers[:1]), b"keyless")
    schema("verdict").validate(verdict)
    odds = verdict.pop("probabilities")
    assert verdict.pop("score") == pytest.approx(math.log(odds["spam"] / odds["ham"]))
    place = {
        "topic": sent.topic,
        "partition": 2,
        "offset": sent.offset,
        "timestamp": sent.timestamp,
    }
    assert verdict == {
        **{key: event[key] for key in ("id", "tenant", "meta")},
        "label": "spam",
        "model": "default",
        "model_version": 1000,
        "source": place,
    }


def test_every_format_and_codec_gives_the_score_that_the_command_gives(trained):
    raw, ids = mailgen.spam(rng), []
    for codec in (None, "gzip", "snappy", "lz4", "zstd"):
        ids += [f"{codec}-{form}" for form in ("msgpack", "json", "bare")]
        as_json = json.dumps({"id": ids[-2], "raw_base64": base64.b64encode(raw).decode()})
        values = [{"id": ids[-3], "raw": raw}, as_json.encode(), raw]
        trained.produce(
            "events", values, headers=[("id", ids[-1].encode())], compression_type=codec
        )
    (scored,) = trained.lines("score", "-", "--explain", stdin=raw)
    assert {verdict["score"] for verdict in trained.verdicts(ids)} == {scored["score"]}
    weights = [clue["weight"] for clue in scored["clues"]]
    assert sum(weights) == pytest.approx(scored["score"])
    assert weights[:-1] == sorted(weights[:-1], key=abs, reverse=True)


def test_a_bad_record_between_two_good_ones_is_a_dead_letter_and_a_tombstone_is_counted(trained):
    values = [{"id": "before", "text": "a"}, b"\xc1junk", None, {"id": "after", "text": "b"}]
    sent = trained.produce("events", values, key=b"k")
    trained.verdicts(["before", "after"])
    (letter,) = trained.values("dead", at_least=1)
    assert (letter["reason"], letter["value"]) == ("undecodable", b"\xc1junk")
    assert letter["source"]["offset"] == sent[1].offset
    eventually(lambda: trained.services[0].metric("tombstones_total", job_name="scorer") == 1)


def test_a_50_mb_mail_and_one_nested_14000_deep_get_verdicts_that_name_the_damage(trained):
    large = b"Subject: large\n\n" + b"many words here\n" * (50 * 2**20 // 16)
    nested = b"".join(
        b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(14_000)
    )
    trained.run("send", "-", "--id", "large", stdin=large)
    trained.run("send", "-", "--id", "nested", stdin=nested)
    first, second = trained.verdicts(["large", "nested"])
    assert "text_cut" in first["damage"]
    assert "too_deep" in second["damage"]


def test_tail_shows_verdicts_and_an_id_cannot_drive_the_terminal(trained):
    trained.produce("events", [{"id": "a\x1b[2J\nb", "text": "hello"}])
    trained.verdicts(["a\x1b[2J\nb"])
    count = len(trained.records("verdicts"))
    shown = trained.run("tail", "--since", "1h", "--limit", count).stdout
    assert len(shown.splitlines()) == count
    assert "a\\x1b[2J\\nb" in shown


def test_reports_through_the_client_change_the_verdicts_of_a_running_scorer(trained):
    async def send(mails, label=None):
        async with Client(trained.settings) as client:
            ids = [await client.send_mail(raw, meta={"n": 1}) for raw in mails]
            for number, name in enumerate(ids if label else ()):
                await client.send_label(label, id=name, reporter=f"user-{number % 10}")
            return ids

    campaign = [mailgen.campaign(rng) for _ in range(60)]
    before = trained.verdicts(asyncio.run(send(campaign[:20])))
    asyncio.run(send(campaign[20:], "spam"))
    trained.wait_for_scorer(1040)
    after = trained.verdicts(asyncio.run(send(campaign[:20])))
    assert sum(it["label"] == "spam" for it in before) < 5
    assert sum(it["label"] == "spam" for it in after) > 15
    assert decode_verdict(msgpack.packb(after[0])).model_version == 1040


def test_an_untrained_scorer_alone_says_so_in_json_with_clues(deployment):
    service = deployment.start("scorer", output_format="json", clues=3)
    odd_meta = {"id": "a", "text": "hello", "meta": {"odd": msgpack.ExtType(5, b"x")}}
    deployment.produce("events", [odd_meta, b"junk"])
    deployment.verdicts(["a"])
    verdict = json.loads(deployment.records("verdicts")[0].value)
    assert (verdict["label"], verdict["reason"]) == ("unsure", "untrained")
    assert (verdict["damage"], verdict["clues"]) == (
        ["bad_meta"],
        [{"token": "(the rest)", "weight": 0}],
    )
    schema("verdict").validate(verdict)
    (letter,) = deployment.values("dead", at_least=1)
    schema("dead-letter").validate(letter)
    assert base64.b64decode(letter["value"]) == b"junk"
    assert service.stop() == 0
