"""Fetches the Kafka jars that deploy/pom.xml names with Maven, once, and keeps them in .dev/."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from deploy.local.processes import program
from hamstream.errors import Stop

ROOT = Path(__file__).resolve().parents[2]
POM = ROOT / "deploy/pom.xml"
CACHE = ROOT / ".dev"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Take turns with other processes that work on this folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def kafka_jars() -> Path:
    jars = CACHE / "jars" / hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    with locked(jars.parent):
        if not jars.exists():
            print(f"Fetching Apache Kafka with Maven into {jars}", file=sys.stderr)
            partial = jars.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            run([program("mvn"), "-B", "-q", "-f", POM, *goal, f"-DoutputDirectory={partial}"])
            partial.rename(jars)
    return jars


def run(command: Sequence[str | Path], cwd: Path | None = None) -> None:
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        output = (done.stdout + done.stderr)[-3000:].decode(errors="replace")
        raise Stop(f"{command[0]} failed:\n{output}")
