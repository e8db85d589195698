"""What a scorer pays for many tenants, users who have reported, and rules."""

import asyncio
import json
import random
import uuid

import psutil
from msgspec import UNSET
from msgspec.structs import replace

from hamstream import encode_mail
from hamstream.admin.loading import read_model
from hamstream.engine.servers import Servers
from hamstream.mail.deliveries import tenant_hash, user_hash
from hamstream.mail.mime import parse
from hamstream.mail.senders import senders_of
from hamstream.mail.tokens import tokenize
from hamstream.model.sender_votes import Report
from hamstream.store.counts import Write
from tests.bench import mails
from tests.bench.rig import row, spread, table

TENANTS, USERS, RULES = 10_000, 1_000_000, 100_000
_LAYER_WEIGHT = 300
_LABELS_A_TENANT = 2  # enough to fill the room for layers
_WRITE_TOKENS = 20_000


def owner(user):
    """The tenant and the address of the user of this number."""
    tenant = f"tenant-{user % TENANTS}.example"
    return tenant, f"user-{user}@{tenant}"


def addressed(raws, rng):
    for raw in raws:
        tenant, recipient = owner(rng.randrange(USERS))
        yield encode_mail(raw, id=uuid.uuid4().hex, tenant=tenant, recipient=recipient)


def crowd(rig, corpus, heavy):
    rng, raws = random.Random(0), list(mails.raws(corpus.unseen))
    with rig.deployment(authentication_servers="mx.example") as full, rig.deployment() as plain:
        for ours in (full, plain):
            learner = ours.start("learner")
            rig.drain(ours, learner, "feedback", mails.labels(corpus.learned), "learner")
            learner.stop()
        known = parse(list(mails.raws(corpus.learned)))
        asyncio.run(_add_reports(full.settings, known, rng))
        _add_rules(full, known, rng)
        scorers = {ours: ours.start("scorer") for ours in (plain, full)}
        cases = {
            "none; no tenant or recipient": (plain, mails.events),
            "none; both given": (plain, lambda some: addressed(some, rng)),
            "all; no tenant or recipient": (full, mails.events),
            "all; both given": (full, lambda some: addressed(some, rng)),
        }
        micros = {name: [] for name in cases}
        for _ in range(1 + 3 * rig.repeats):
            for name, (ours, events) in cases.items():
                cost = rig.drain(ours, scorers[ours], "events", events(raws), "scorer")
                micros[name].append(1e6 / cost.rate)
        header = "µs a mail", "times the first", "scorer MB"
        table("Many tenants", "tenants, votes and rules; events", *header)
        first = next(iter(micros.values()))[1:]  # the first round warms up
        for name, (ours, _) in cases.items():
            ratios = [it / base for it, base in zip(micros[name][1:], first, strict=True)]
            resident = psutil.Process(scorers[ours].process.pid).memory_info().rss / 1e6
            row(name, spread(micros[name][1:], 1), spread(ratios, 2), f"{resident:.0f}")


async def _add_reports(settings, known, rng):
    """Straight into the model, since a million labels would take long to learn."""
    copy, tokens, senders = await read_model(settings, None), tokenize(known), senders_of(known)
    model, count = copy.model, len(senders.addresses)
    addresses, lists = senders.addresses.tolist(), senders.lists.tolist()
    async with Servers(settings) as servers:
        store = servers.store(copy.definition)

        async def write(least=0):
            if model.changed > least:
                after = replace(
                    copy.head,
                    progress=replace(copy.head.progress, version=copy.head.version + 1),
                    digest=model.digest,
                    layer_tokens=model.size_of(model.settings.layer_buckets),
                    sender_entries=model.size_of(model.settings.sender_buckets),
                    read_from=UNSET,
                )
                assert await store.write(Write(copy.head, after, model.take_changes(), {}, {}, []))
                copy.head = after

        for user in range(USERS):
            (tenant, name), mail = owner(user), rng.randrange(count)
            tenant, cls = tenant_hash(tenant), rng.randrange(2)
            report = Report(tenant, user_hash(name), addresses[mail], lists[mail], mail, 0, False)
            model.sender_votes.vote_for_user(report, bool(cls))
            if user < _LABELS_A_TENANT * TENANTS:
                model.add_weight(tokens.of(mail), cls, _LAYER_WEIGHT, tenant)
                model.add_label_count(cls, 1, True, tenant)
            await write(_WRITE_TOKENS)
        await write()
    print(f"{copy.head.layer_tokens:,} tokens in layers, {copy.head.sender_entries:,} histories")


def _add_rules(ours, known, rng):
    """A fifth are for everyone, and the rest for tenants or users. Those name real senders."""
    senders = senders_of(known)
    real = {senders.address(known, i) for i in range(len(senders.addresses))}
    real = sorted(
        it for it in real if it.replace("@", "").replace(".", "").isalnum() and it.isascii()
    )
    lines = {}
    while (number := len(lines)) < RULES:
        tenant, recipient = owner(rng.randrange(USERS))
        rule = {"action": rng.choice(["allow", "block"]), "sender": f"@sender-{number}.example"}
        if number % 5:
            rule |= {"sender": rng.choice(real), "tenant": tenant}
        if number % 5 > 2:
            rule["recipient"] = recipient
        lines[rule["sender"], rule.get("tenant"), rule.get("recipient")] = json.dumps(rule)
    ours.run("rules", "import", "-", stdin="\n".join(lines.values()).encode())
