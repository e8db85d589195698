"""A seeded schedule of faults, on two scorers and two learners that have work in hand.

The seed fixes the traffic, the faults, their victims and their delays. The machine decides which
instruction a fault hits. Some faults strike before the last one is overcome.
"""

import contextlib
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

from deploy.local.deployment import eventually
from hamstream.errors import Retry
from tests.faults.traffic import Traffic

SETTINGS = {"topics_partitions": 4, "kafka_session_seconds": 3, "self_learning_per_day": 20_000}
_FIRST_LABELS = 400  # of `train`: enough for the limits on users' labels to apply
_BURST_SECONDS = 1
_OVERLAP_SHARE = 0.4
_RECOVERY_SECONDS = 300


class Storm:
    """The faults of workers. storms.py adds those of servers."""

    # How often each comes, beside the others.
    WEIGHTS: ClassVar = {
        "kill_scorer": 8,
        "kill_learner": 8,
        "stop_worker": 4,
        "add_or_remove_scorer": 4,
        "freeze_scorer": 2,
        "freeze_learner": 4,
        "promote": 1,
    }

    @classmethod
    def schedule(cls, seed, faults):
        """Every kind comes once before any comes twice."""
        rng, kinds = random.Random(seed), list(cls.WEIGHTS)
        kinds += rng.choices(kinds, list(cls.WEIGHTS.values()), k=max(0, faults - len(kinds)))
        kinds = kinds[:faults]
        rng.shuffle(kinds)
        return kinds

    def __init__(self, rig, seed, **learner_settings):
        self.rig, self._learner_settings = rig, learner_settings
        self._rng = random.Random(seed)
        self._wanted = {"scorer": 2, "learner": 2}
        self._workers = {"scorer": [], "learner": []}
        self._commands = []
        self._sender = ThreadPoolExecutor(1)
        rig.traffic = Traffic(rig.settings, seed, bad_share=0.002)
        self.struck = Counter()

    def run(self, kinds, mails, labels, say=lambda line: None):
        """Returns the checker's report."""
        rig = self.rig
        rig.create_topics()
        self._wanted["scorer"] = 0  # so that no verdict is rightly older than the first labels
        self._tend()
        rig.traffic.send(_FIRST_LABELS, _FIRST_LABELS, forms=["raw"], reporter="training")
        self._until(lambda: rig.catalog().active and rig.is_learned())
        least_version, self._wanted["scorer"] = rig.version(), 2
        self._until(rig.is_at_rest)
        self._prepare()

        burst = -(-mails // len(kinds)), -(-labels // len(kinds))
        with self._sender:
            for number, kind in enumerate(kinds, 1):
                say(f"{number}/{len(kinds)} {kind}")
                sending = self._sender.submit(rig.traffic.send, *burst, seconds=_BURST_SECONDS)
                time.sleep(self._rng.uniform(0.1, _BURST_SECONDS))
                getattr(self, kind)()
                self.struck[kind] += 1
                self._tend()
                sending.result()
                if self._rng.random() > _OVERLAP_SHARE:
                    self._until(rig.is_at_rest)
        self._finish_commands()
        self._until(rig.is_at_rest)
        time.sleep(2)  # for the last self-labels
        self._until(rig.is_at_rest)
        self._until(self._scorers_are_current)
        for worker in (*self._workers["scorer"], *self._workers["learner"]):
            assert worker.stop() == 0, worker.log
        return rig.report(least_version=least_version)

    def _prepare(self):
        """Called before the first fault."""

    def kill_scorer(self):
        self._take("scorer").kill()

    def kill_learner(self):
        self._take("learner", self._active_learner()).kill()

    def stop_worker(self):
        self._stop(self._take(self._rng.choice(list(self._workers))))

    def add_or_remove_scorer(self):
        self._wanted["scorer"] = 5 - self._wanted["scorer"]
        if len(self._workers["scorer"]) > self._wanted["scorer"]:
            self._stop(self._take("scorer"))

    def freeze_scorer(self):
        with _frozen(self._rng.choice(self._workers["scorer"])):
            self._until(self.rig.is_scored)

    def freeze_learner(self):
        with _frozen(self._active_learner()):
            self._until(self.rig.is_at_rest)

    def promote(self):
        """The command runs on through the next faults, which may make it fail."""
        self._finish_commands()
        name = f"again-{self.struck['promote']}"
        self._until(self.rig.is_at_rest)
        self.rig.run("model", "rebuild", name, "--until", 1)
        self._commands.append(self.rig.launch("model", "promote", name))

    def _finish_commands(self):
        while self._commands:
            done = self._commands.pop()()
            if done.returncode:
                assert done.stderr.startswith("hamstream: "), done.stderr
                self._until(self.rig.is_at_rest)
                self.rig.run(*done.args)

    def _take(self, role, worker=None):
        worker = worker or self._rng.choice(self._workers[role])
        self._workers[role].remove(worker)
        return worker

    def _stop(self, worker):
        eventually(lambda: worker.log or worker.process.poll() is not None)  # it handles signals
        assert worker.stop() == 0 or _found_a_server_away(worker), worker.log

    def _active_learner(self):
        versions = [
            it.metric("model_version", job_name="learner") for it in self._workers["learner"]
        ]
        return self._workers["learner"][versions.index(max(versions))]

    def _scorers_are_current(self):
        end = self.rig.ends("labels")[0]
        return all(it.metric("model_version") == end for it in self._workers["scorer"])

    def _tend(self):
        """As an orchestrator would. No worker may end by itself once it has started."""
        for role, workers in self._workers.items():
            for worker in [it for it in workers if it.process.poll() is not None]:
                assert _found_a_server_away(worker), worker.log
                workers.remove(worker)
            options = self._learner_settings if role == "learner" else {}
            while len(workers) < self._wanted[role]:
                workers.append(self.rig.start(role, ready=False, **options))

    def _until(self, condition):
        def tended():
            self._tend()
            with contextlib.suppress(Retry):
                return condition()

        eventually(tended, _RECOVERY_SECONDS)


def _found_a_server_away(worker):
    return worker.process.poll() == 1 and any(
        line.startswith(("hamstream: cannot use", "hamstream: Kafka at"))
        for line in worker.log.splitlines()
    )


@contextlib.contextmanager
def _frozen(worker):
    worker.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        worker.process.send_signal(signal.SIGCONT)
