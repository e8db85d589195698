"""Whole commands, start-up included, on a small input and on one ten times as large."""

import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict

from deploy.local.deployment import HAMSTREAM, ROOT
from tests.bench import mails
from tests.bench.rig import cpu_seconds, ends, row, spread, table, wait_for_job
from tests.bench.throughput import trained

# A child's peak memory starts at its parent's, so a small parent starts the command.
LAUNCHER = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def _run(rig, ours, *arguments):
    """CPU-seconds with Redis's, and peak megabytes."""
    before = cpu_seconds(rig.redis.pid)
    command = [sys.executable, "-c", LAUNCHER, *HAMSTREAM, *map(str, arguments)]
    done = subprocess.run(command, env=ours.environment(), capture_output=True, text=True)
    status, seconds, peak = map(float, done.stdout.split())
    assert status == 0, done.stderr
    return seconds + cpu_seconds(rig.redis.pid) - before, peak * RSS_UNIT / 1e6


def _all_commands(rig, entries, folder):
    folder.mkdir()
    (folder / "mail").mkdir()
    for n, entry in enumerate(entries):
        (folder / "mail" / f"{n}.eml").symlink_to(os.path.abspath(entry.path))
    index, file = folder / "index", folder / "export"
    index.write_text("".join(f"{it.label} mail/{n}.eml\n" for n, it in enumerate(entries)))
    with rig.deployment() as ours:
        service = ours.start()
        yield "train", _run(rig, ours, "train", "--index", index)
        yield "send", _run(rig, ours, "send", "--index", index)
        wait_for_job(ours, "indexer", len(entries))
        service.stop()
        yield "score", _run(rig, ours, "score", folder / "mail")
        yield "evaluate", _run(rig, ours, "evaluate", index)
        yield "replay", _run(rig, ours, "replay")
        yield "replay --changed", _run(rig, ours, "replay", "--changed")
        yield "model rebuild", _run(rig, ours, "model", "rebuild", "again")
        yield "replay --compare", _run(rig, ours, "replay", "--compare", "default", "again")
        yield "labels reporters", _run(rig, ours, "labels", "reporters")
        yield "labels export", _run(rig, ours, "labels", "export", file)
    with rig.deployment() as ours:
        yield "labels import", _run(rig, ours, "labels", "import", file)
    file.unlink()


def commands(rig, corpus, heavy):
    sizes, results = (len(corpus.entries) // 10, len(corpus.entries)), defaultdict(list)
    for repeat in range(rig.repeats):
        for size in sizes:
            folder = rig.folder / f"commands-{repeat}-{size}"
            for name, result in _all_commands(rig, corpus.entries[:size], folder):
                results[name, size].append(result)
    header = [f"{what}, {size:,} mails" for what in ("CPU s", "MB") for size in sizes]
    table("Commands", "command", *header, "µs for each further mail")
    for name in dict.fromkeys(name for name, _ in results):
        small, large = (results[name, size] for size in sizes)
        further = [
            1e6 * (b[0] - a[0]) / (sizes[1] - sizes[0]) for a, b in zip(small, large, strict=True)
        ]
        seconds = (spread([it[0] for it in runs], 2) for runs in (small, large))
        memory = (f"{max(it[1] for it in runs):.0f}" for runs in (small, large))
        row(f"`{name}`", *seconds, *memory, spread(further))


def hooks(rig, corpus, heavy):
    table("One call, by the clock", "command", "seconds")
    mail = corpus.entries[0].read()
    with rig.deployment() as ours:
        ours.start()
        ours.run("feedback", "spam", "-", "--wait", stdin=mail)
        for arguments in (
            "--help",
            "feedback spam -",
            "feedback spam - --wait",
            "send -",
            "score -",
        ):
            seconds = []
            for _ in range(3 * rig.repeats):
                start = time.monotonic()
                ours.run(*arguments.split(), stdin=mail)
                seconds.append(time.monotonic() - start)
            row(f"`{arguments}`", spread(seconds, 2))


def first_start(rig, corpus, heavy):
    """Once, from a copy of the package that has no cache."""
    table("The first start, which compiles the kernels", "seconds to ready", "CPU s")
    copy = rig.folder / "uncompiled"
    shutil.copytree(ROOT / "worker", copy, ignore=shutil.ignore_patterns("__pycache__"))
    with rig.deployment() as ours:
        start = time.monotonic()
        service = ours.start(program=("env", f"PYTHONPATH={copy}", *HAMSTREAM))
        seconds = time.monotonic() - start
        assert "compiling kernels" in service.log
        row(f"{seconds:.0f}", f"{cpu_seconds(service.process.pid):.0f}")


def replay(rig, corpus, heavy):
    """The same mail and model for both. Replay's start-up, a replay of one mail, is taken off."""
    table("Replay beside the live scorer", "what", "µs a mail")
    live, again = [], []
    with trained(rig, corpus) as (ours, service):
        for _ in range(rig.repeats):
            since = ",".join(f"{part}:{end}-" for part, end in ends(ours, "events").items())
            values = mails.events(mails.raws(corpus.unseen * 2))
            cost = rig.drain(ours, service, "events", values, "indexer")
            whole, start = (
                _run(rig, ours, "replay", "--offsets", it)[0] for it in (since, "0:0-1")
            )
            live.append(1e6 / cost.rate)
            again.append(1e6 * (whole - start) / cost.records)
    row("the service", spread(live, 1))
    row("`replay`", spread(again, 1))
