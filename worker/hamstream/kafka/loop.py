"""The one consume loop, which runs every job.

An iteration polls a batch, has the job handle it, publishes the effects, waits until Kafka has
acknowledged them, and only then counts the batch as done. What is done is committed every second.
If Kafka is slow to acknowledge one partition's verdicts, that partition is paused until it has, and
the others go on.

The loop is in one of four states:

- Waiting. `Job.waiting_for` names something, such as a model. The loop is in no consumer group,
  so other processes get the partitions.
- Joined. A `Member` is in the group, and holds no partition yet.
- Assigned. A rebalance has set `Member.assigned`. Those partitions stay paused until `_begin` has
  found their offsets: in Kafka, or with the job if it keeps its own.
- Serving. `Member.partitions` says how far each partition is done. A rebalance waits for the batch
  in hand, commits it, and leads back to Joined.

An error decides the next state:

- Retry, because Redis is away: stay Serving, and read the batch again.
- Rewind, because the stored position is not ours: go back to Assigned.
- KafkaAway: close the clients and join again, which goes on from the committed offsets.
- Stop: end the job.
- Any other is a bug. The batch is halved until the record that shows it is found, and that record
  becomes a dead letter. error_limit.py stops a job that has too many of those.

After a crash, a partition is served in small batches for a while, to find a record that kills the
process. Its `PoisonSearch` holds that state, and poison.py explains it.
"""

import asyncio
import functools
import gc
import time
import traceback

from hamstream.errors import Reject, Retry, Rewind, Stop
from hamstream.kafka.clients import KafkaAway, close_briefly
from hamstream.kafka.cluster import Cluster
from hamstream.kafka.dead import dead_letter
from hamstream.kafka.job import Effects, Job
from hamstream.kafka.member import POLL_SECONDS, Member, Note, OutOfRange, Partition
from hamstream.kafka.poison import MAX_ATTEMPTS, SMALL_BATCH_RECORDS, PoisonSearch
from hamstream.kafka.producer import Producer
from hamstream.mail.records import DeadLetter, Record, Source, encoder
from hamstream.ops import metrics
from hamstream.ops.health import Activity
from hamstream.ops.logs import log
from hamstream.settings import Settings

_COMMIT_SECONDS = 1
_RETRY_SECONDS = 0.5
_SLOW_SECONDS = 1  # to acknowledge a batch's effects


class Loop:
    # One suspect at a time in a process, or one job's crash would count against another's record.
    _suspect_lock = asyncio.Lock()

    def __init__(self, settings: Settings, cluster: Cluster, job: Job) -> None:
        self.job = job
        self._stopping = False
        self._settings = settings
        self._cluster = cluster
        self.activity = Activity()
        self._producer = Producer(settings.kafka)
        self._dead = settings.topic("dead")
        self._member: Member
        self._ticked_at = 0.0
        self._finished = metrics.RECORDS.labels(job.name)
        self._paused = metrics.PAUSED.labels(job.name)
        for counter in (metrics.TOMBSTONES, metrics.EXPIRED):
            counter.labels(job.name)

    def positions(self) -> dict[int, int]:
        held = self._member.partitions if hasattr(self, "_member") else {}
        return {number: partition.committable for number, partition in held.items()}

    def stop(self) -> None:
        """Make `run` return, after the batch in hand."""
        self._stopping = True
        if hasattr(self, "_member"):
            self._member.end_poll()

    async def run(self) -> None:
        try:
            while not self._stopping:
                if reason := self.job.waiting_for():
                    self._waiting_for(reason)
                    self.activity.lagging = False
                    self.job.release()
                    await asyncio.sleep(0.02)
                    continue
                try:
                    await self._serve()
                except KafkaAway as error:
                    metrics.KAFKA_ERRORS.inc()
                    await self._producer.close()
                    await self._pause("Kafka", error)
        finally:
            await asyncio.gather(self._producer.close(), self.job.close())

    def _waiting_for(self, reason: str | None) -> None:
        if reason != self.activity.waiting_for:
            if reason is None:
                log.info("serving", job=self.job.name, partitions=sorted(self.positions()))
            self.activity.waiting_for = reason
            self._paused.set(reason is not None)

    async def _pause(self, server: str, error: Retry) -> None:
        log.warning("paused", job=self.job.name, reason=server, detail=str(error))
        self._waiting_for(server)
        gc.collect()  # fetched records stay in reference cycles, too few to start a collection
        await asyncio.sleep(_RETRY_SECONDS)

    async def _serve(self) -> None:
        member = self._member = Member(self._settings, self.job)
        try:
            await member.join()
            while not self._stopping and not self.job.waiting_for():
                await self._iterate()
            await member.give_up_partitions()
        except KafkaAway, Stop:
            # Without this commit, it would look like a crash.
            await close_briefly(member.give_up_partitions(wait_seconds=0))
            raise
        finally:
            await member.leave()

    async def _iterate(self) -> None:
        member = self._member
        searching = any(partition.is_searched for partition in member.partitions.values())
        most = SMALL_BATCH_RECORDS if searching else self.job.batch_records
        records, out_of_range = [], None
        try:
            records = await member.poll(most)
        except OutOfRange as error:
            out_of_range = error
        async with member.busy:
            try:
                with self.activity.iteration():
                    if member.assigned is not None:
                        await self._begin(member.assigned)
                    elif member.partitions:
                        if out_of_range:
                            await self._skip_expired(out_of_range.partition, out_of_range.offset)
                        await self._work(records, searching)
            except Rewind:
                member.pause_all()
                member.assigned = member.assigned or sorted(member.partitions) or None
            except KafkaAway:
                raise
            except Retry as error:
                member.rewind()
                await self._pause("Redis", error)

    async def _begin(self, numbers: list[int]) -> None:
        member, partitions = self._member, {}
        if not numbers:
            self.job.release()
        elif self.job.keeps_offsets:
            own = await self.job.start_offsets()
            partitions = {number: Partition(own.get(number, 0)) for number in numbers}
        else:
            partitions = await self._committed_partitions(numbers)
        member.begin(partitions)
        await member.commit()  # writes the note by which the next owner would know of a crash
        self._waiting_for(None)

    async def _committed_partitions(self, numbers: list[int]) -> dict[int, Partition]:
        member, cluster, partitions = self._member, self._cluster, {}
        committed = await cluster.committed(member.group, member.topic)
        starts = {} if committed.keys() >= set(numbers) else await cluster.starts(member.topic)
        ends = await cluster.known_ends(member.topic)
        member.errors.count = 0
        for number in numbers:
            offset, text = committed.get(number, (starts.get(number, 0), ""))
            note = Note.read(text)
            search = note.search.resume(offset, ends.get(number)) if note.search else PoisonSearch()
            partitions[number] = Partition(offset, search)
            member.errors.count = max(member.errors.count, note.errors)
        return partitions

    async def _work(self, records: list[Record], searching: bool) -> None:
        member = self._member
        if searching:
            records = await self._try_suspects(records)
        if records:
            patience = _SLOW_SECONDS if self.job.publishes_by_partition else None
            await self._deliver(records, await self._handle(records), patience)
        await member.finish_poll()
        await member.finish_sending()
        if time.monotonic() - self._ticked_at >= POLL_SECONDS:
            await self._offer_again()
            await self.job.tick()
            self._ticked_at = time.monotonic()
        if searching or not records or time.monotonic() - member.committed_at >= _COMMIT_SECONDS:
            await member.commit()
        self._waiting_for(None)

    async def _offer_again(self) -> None:
        if waiting := [it.later for it in self._member.partitions.values() if it.later.records]:
            share = -(-self.job.batch_records // len(waiting))
            records = [record for later in waiting for record in later.next(share)]
            await self._deliver(records, await self._handle(records), again=True)
            self._member.pause_where_needed()

    async def _try_suspects(self, records: list[Record]) -> list[Record]:
        """Handle singly the records that may be poison, and return the others."""
        member, others = self._member, []
        for record in records:
            partition = member.partitions[record.partition]
            search = partition.poison_search
            if record.offset >= search.singly_until:
                others.append(record)
                continue
            if search.is_poison(record.offset):
                detail = f"the process died {MAX_ATTEMPTS} times on this record alone"
                effects = Effects(rejected=[(record, Reject("kills_worker", detail))])
            elif record.offset < search.suspect:  # it was handled before, and put off until later
                effects = await self._handle([record])
            else:
                async with self._suspect_lock:
                    search.begin_attempt(record.offset)
                    try:
                        await member.commit()
                        effects = await self._handle([record])
                    finally:
                        search.end_attempt()
                    await member.commit()
            await self._deliver([record], effects)
            partition.done = record.offset + 1
            if record.offset == search.suspect:
                search.end_attempt()
        return others

    async def _handle(self, records: list[Record]) -> Effects:
        if self.job.keeps_offsets:
            return await self.job.handle(records)
        try:
            return await self.job.handle([it for it in records if it.value is not None])
        except Retry, Rewind, Stop:
            raise
        except Exception as error:  # a bug of ours
            frame = traceback.extract_tb(error.__traceback__)[-1]
            detail = f"{type(error).__name__} in {frame.name}, line {frame.lineno}"
        # Not inside `except`, where the traceback would keep the failed batch's buffers.
        if half := len(records) // 2:
            return (await self._handle(records[:half])).join(await self._handle(records[half:]))
        return Effects(rejected=[(records[0], Reject("internal_error", detail))])

    async def _deliver(
        self,
        records: list[Record],
        effects: Effects,
        patience: float | None = None,
        again: bool = False,
    ) -> None:
        """Publish the effects. After `patience` seconds, leave the rest to their partitions."""
        partitions, errors = self._member.partitions, self._member.errors
        effects.on_acknowledged.append(
            functools.partial(errors.add, errors.check(records, effects))
        )
        for record, reject in effects.rejected:
            letter = dead_letter(record, reject, self._settings.output_format)
            effects.publish[self._dead, record.partition].append(letter)
        sending = await self._producer.send(effects.publish) if effects.publish else {}
        count = functools.partial(self._count, records, effects, again)
        if sending:
            done, _ = await asyncio.wait(
                sending.values(), timeout=patience, return_when=asyncio.FIRST_EXCEPTION
            )
            for task in done:
                task.result()
        if slow := {destination: it for destination, it in sending.items() if not it.done()}:
            for (_, number), task in slow.items():
                partitions[number].sending.append(task)
            self._member.pause_where_needed()
        for record in records if again else ():
            partitions[record.partition].later.discard(record)
        for record in effects.later:
            partitions[record.partition].later.add(record)
        if slow:
            rest = asyncio.gather(*slow.values())
            rest.add_done_callback(lambda _: rest.exception() or count())
        else:
            count()

    def _count(self, records: list[Record], effects: Effects, again: bool) -> None:
        """Once Kafka has acknowledged all the effects."""
        name = self.job.name
        if not again:
            self.activity.progress()
        for acknowledged in effects.on_acknowledged:
            acknowledged()
        for record, reject in effects.rejected:
            metrics.DEAD_LETTERS.labels(name, reason := reject.reason).inc()
            log.warning("dead letter", job=name, reason=reason, source=str(Source.of(record)))
        self._finished.inc(len(records) - len(effects.later))
        if tombstones := sum([record.value is None for record in records]):
            metrics.TOMBSTONES.labels(name).inc(tombstones)

    async def _skip_expired(self, number: int, asked: int) -> None:
        member = self._member
        if (partition := member.partitions[number]).sending:
            return  # Kafka says it again once the partition goes on
        start = (await self._cluster.starts(member.topic)).get(number, 0)
        await self.job.expired(number, asked, start)
        if not self.job.keeps_offsets:
            if asked < start:
                detail = f"offsets {asked} to {start - 1} left Kafka before they were read"
                metrics.EXPIRED.labels(self.job.name).inc(start - asked)
            else:
                detail = f"offset {asked} is past the end: the topic was cut or made anew"
            letter = DeadLetter("offsets_expired", detail, Source(member.topic, number, asked))
            value = encoder(self._settings.output_format).encode(letter)
            await self._producer.publish({(self._dead, number): [(None, value, ())]})
            metrics.DEAD_LETTERS.labels(self.job.name, letter.reason).inc()
            log.error("records lost", job=self.job.name, partition=number, detail=detail)
        member.partitions[number] = Partition(start, later=partition.later)
        member.rewind()
