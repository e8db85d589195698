"""Runs an earlier release, from the repository's history, in this environment."""

import subprocess
import sys
from typing import NamedTuple

from deploy.local.kafka_jars import CACHE, ROOT, locked


class Release(NamedTuple):
    package: str  # its import name
    import_path: str  # the directory that contains `package`, relative to the repository's root
    algorithm: int  # its ALGORITHM_VERSION


RELEASES = {
    "bae880b": Release("worker", ".", algorithm=1),
    "72306e0": Release("hamstream", "worker", algorithm=2),
}
LATEST = "72306e0"


def release(commit):
    """The command line that starts it. Its files and compiled kernels stay in .dev/."""
    package, import_path, _ = RELEASES[commit]
    directory = CACHE / "releases" / commit
    with locked(directory.parent):
        if not directory.exists():
            files = subprocess.check_output(["git", "archive", commit, "worker"], cwd=ROOT)
            (partial := directory.with_suffix(".partial")).mkdir(exist_ok=True)
            subprocess.run(["tar", "-x", "-C", partial], input=files, check=True)
            partial.rename(directory)
        python = "env", f"PYTHONPATH={directory / import_path}", sys.executable, "-P", "-m"
        subprocess.run([*python, f"{package}.warm"], check=True)
    return *python, package
