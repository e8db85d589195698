"""The tasks of one process of the service, on one event loop: its jobs, and what they rely on."""

import asyncio
import itertools
import pkgutil
import signal

from hamstream import __version__
from hamstream.engine.servers import Servers
from hamstream.errors import Retry
from hamstream.jobs.table import Role, has_doors, running_jobs
from hamstream.kafka.brokers import BrokerWatch
from hamstream.kafka.loop import Loop
from hamstream.model.catalog import ALGORITHM_VERSION
from hamstream.ops import metrics
from hamstream.ops.clock import sleep_until_next
from hamstream.ops.health import Activity
from hamstream.ops.logs import log
from hamstream.ops.memory import tune_memory
from hamstream.service.doors.opening import Doors
from hamstream.settings import Settings

_DRAIN_SECONDS = 6
_LAG_SECONDS = 1
_IDLE_LAG_TURNS = 5


async def serve(
    settings: Settings, role: Role, activities: dict[str, Activity], shares_ports: bool
) -> None:
    """Runs until SIGTERM or SIGINT, or raises what stopped a job. It closes no client."""
    metrics.BUILD.labels(__version__, str(ALGORITHM_VERSION)).set(1)
    servers, jobs, loops = Servers(settings, keeps_rules=role != "scorer"), [], []
    # The jobs are made before the catalog is read, so that the scorer is given every rule.
    for name, _, reads, _ in running_jobs(settings, role):
        job = pkgutil.resolve_name(f"hamstream.jobs.{name}:{name.title()}")(servers)
        job.name, job.reads = name, reads
        jobs.append(job)
    tune_memory()
    await _wait_for_model(servers, activities["service"])
    for job in jobs:
        loops.append(Loop(settings, servers.cluster, job))
        activities[job.name] = loops[-1].activity
    helpers = [servers.follow_catalog(log), _watch_lag(servers, loops, activities["service"])]
    helpers.append(BrokerWatch(settings.kafka).run())
    helpers += [task for loop in loops for task in loop.job.background()]
    doors = None
    if has_doors(settings, role):
        doors = Doors(servers, next(job.model for job in jobs if job.name == "scorer"))
        await doors.open(shares_ports)
        helpers.append(doors.run())

    signalled = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    running = [asyncio.create_task(loop.run()) for loop in loops]
    tasks = [*running, *map(asyncio.create_task, helpers), asyncio.create_task(signalled.wait())]
    ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)

    log.info("stopping")
    activities["stop"] = Activity(waiting_for="the last batches")
    for loop in loops:
        loop.stop()
    if doors:
        running.append(asyncio.create_task(doors.close()))
    _, late = await asyncio.wait(running, timeout=_DRAIN_SECONDS)
    if late:
        log.warning("stopped without a last commit; the next owner repeats those records")
    for task in ended:
        task.result()


async def _wait_for_model(servers: Servers, activity: Activity) -> None:
    while True:
        try:
            if (await servers.models.refresh()).active:
                return
            activity.waiting_for = "a learner to define the first model"
        except Retry:
            activity.waiting_for = "Kafka"
        log.warning("waiting", reason=activity.waiting_for)
        await asyncio.sleep(0.5)


async def _watch_lag(servers: Servers, loops: list[Loop], service: Activity) -> None:
    """A task of its own, so that it goes on when a job stalls. It seldom asks about an idle job."""
    measured: dict[Loop, dict[int, int]] = {}  # the positions that the lag was last measured at
    for turn in itertools.count():
        try:
            for loop in loops:
                is_idle = not loop.activity.lagging and measured.get(loop) == loop.positions()
                if not is_idle or service.waiting_for or turn % _IDLE_LAG_TURNS == 0:
                    await _show_lag(servers, loop)
                    measured[loop] = loop.positions()
            service.waiting_for = None
        except Retry as error:
            metrics.KAFKA_ERRORS.inc()
            log.warning("cannot measure lag", reason="Kafka", detail=str(error))
            service.waiting_for = "Kafka"
        await sleep_until_next(_LAG_SECONDS)


async def _show_lag(servers: Servers, loop: Loop) -> None:
    ends = await servers.cluster.known_ends(servers.settings.topic(loop.job.reads))
    lags = {part: max(0, ends.get(part, 0) - at) for part, at in loop.positions().items()}
    metrics.LAG.show(loop.job.name, {(str(part),): lag for part, lag in lags.items()})
    if lags or not loop.activity.waiting_for:  # a job that rejoins still has its lag
        loop.activity.lagging = any(lags.values())
