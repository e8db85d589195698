"""The command with something broken on purpose: `python -m tests.faults.variants A,B run ...`."""

import asyncio
import os
import signal
import sys

KILLER = b"X-Kills-The-Worker"
BUG = b"X-Shows-A-Bug"


def program(*names):
    return sys.executable, "-m", "tests.faults.variants", ",".join(names)


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def dies_publishing():
    from hamstream.kafka.producer import Producer

    send = Producer.send

    async def die_or_send(self, outgoing):
        if any(topic.endswith(".verdicts") for topic, _ in outgoing):
            _die()
        return await send(self, outgoing)

    Producer.send = die_or_send


def commits_first():
    from hamstream.kafka.loop import Loop

    deliver = Loop._deliver

    async def commit_and_deliver(self, *arguments, **options):
        await self._member.finish_poll()
        await self._member.commit()
        await deliver(self, *arguments, **options)

    Loop._deliver = commit_and_deliver


def checks_no_version():
    from hamstream.engine.learning import Trainer
    from hamstream.store import connection
    from hamstream.store.counts import ModelStore

    lua, votes = connection.lua, ModelStore.votes

    async def any_votes(self, keys, at):
        return await votes(self, keys, await self.head())

    async def always(self):
        return True

    connection.lua = lambda name: lua(name).replace("stored ~= expected", "false")
    ModelStore.votes, Trainer.is_current = any_votes, always


def fragile():
    """A mail with KILLER in it ends the process, as a crash in a kernel would. BUG raises."""
    from hamstream.engine import scoring
    from hamstream.jobs import intake

    def guarded(parse):
        def parse_or_fail(raws):
            if any(KILLER in bytes(raw) for raw in raws):
                _die()
            if any(BUG in bytes(raw) for raw in raws):
                raise IndexError
            return parse(raws)

        return parse_or_fail

    scoring.parse = guarded(scoring.parse)
    intake.parse_with_fingerprints = guarded(intake.parse_with_fingerprints)


def finds_mail_late():
    """As if the partition that holds the mail had no leader for a while."""
    from hamstream.engine.lookup import MailLookup
    from hamstream.kafka.clients import KafkaAway
    from hamstream.kafka.poison import MAX_ATTEMPTS

    find, failures = MailLookup.find, [KafkaAway("no leader")] * (MAX_ATTEMPTS + 2)

    async def fail_or_find(self, asked):
        if failures:
            raise failures.pop()
        return await find(self, asked)

    MailLookup.find = fail_or_find


def _other_tokens(tokenize):
    def tokenize_otherwise(mails):
        tokens = tokenize(mails)
        return tokens._replace(hashes=~tokens.hashes)

    return tokenize_otherwise


def next_algorithm():
    """A later release, whose every token has another hash."""
    from hamstream.engine import scoring
    from hamstream.learning import self_labels
    from hamstream.model import catalog

    catalog.ALGORITHM_VERSION += 1
    scoring.tokenize = self_labels.tokenize = _other_tokens(scoring.tokenize)


def learns_slowly():
    """One label at a time, so that a test can act in the middle of a rebuild."""
    from hamstream.kafka.journal import Journal

    records = Journal.records

    async def slow_records(self, offsets):
        async for some in records(self, offsets):
            for record in some:
                await asyncio.sleep(0.1)
                yield [record]

    Journal.records = slow_records


def records_late():
    """As if Redis were always lost between a write and the learner's next regular turn."""
    from hamstream.jobs.learner import Learner

    tick = Learner.tick

    async def tick_once_behind(self):
        if not await self._active_trainer().is_current():
            await tick(self)

    Learner.tick = tick_once_behind


if __name__ == "__main__":
    from hamstream.cli.main import main

    for name in sys.argv.pop(1).split(","):
        globals()[name]()
    main()
