import os
import subprocess
import sys

import pytest

from deploy.local.deployment import ROOT
from tests.support.permissions import UNPRIVILEGED, file_size_limit

PROGRAM = """\
from hamstream.native.jit import kernel

@kernel
def times(number):
    return FACTOR * number

FACTOR = %d
print(times(21), "hit" if times.stats.cache_hits else "miss")
"""
PLACES = ["chosen", "__pycache__", "home"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM % 2)
    for place in PLACES:
        (tmp_path / place).mkdir()
    return tmp_path


def run(folder, *wrapper, writable=PLACES, chosen=True):
    for place in PLACES:
        subprocess.run(["chmod", "-R", "u+w" if place in writable else "a-w", folder / place])
    variables = {
        "PYTHONPATH": str(ROOT),
        "NUMBA_CACHE_DIR": str(folder / "chosen") if chosen else "",
        "HOME": str(folder / "home"),
        "XDG_CACHE_HOME": str(folder / "home"),
    }
    command = [*UNPRIVILEGED, *wrapper, sys.executable, "-B", folder / "program.py"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize("place", PLACES)
def test_a_filled_cache_is_used_where_it_cannot_be_written(folder, place):
    chosen = place == "chosen"
    assert run(folder, writable=[place], chosen=chosen).stdout == "42 miss\n"
    done = run(folder, writable=[it for it in PLACES if it != place], chosen=chosen)
    assert (done.stdout, done.stderr) == ("42 hit\n", "")


def test_only_a_start_that_compiles_says_so(folder):
    assert run(folder).stderr.startswith("compiling kernels, which takes")
    assert run(folder).stderr == ""


def test_stale_and_unreadable_caches_do_not_keep_a_writable_folder_from_being_used(folder):
    run(folder, writable=["chosen"])
    (folder / "program.py").write_text(PROGRAM % 3)
    (folder / "__pycache__").chmod(0)
    assert run(folder, writable=["home"]).stdout == "63 miss\n"
    assert run(folder, writable=["home"]).stdout == "63 hit\n"


def test_a_save_that_was_cut_short_does_not_bring_back_an_older_kernel(folder):
    run(folder)
    (folder / "program.py").write_text(PROGRAM % 3)
    done = run(folder, *file_size_limit(8))  # room for the index, and not for the code
    assert done.stdout == "63 miss\n"
    assert "cannot cache kernels" in done.stderr
    assert run(folder).stdout == "63 miss\n"


def test_with_no_folder_for_a_cache_kernels_still_run(folder):
    done = run(folder, writable=[], chosen=False)
    assert done.stdout == "42 miss\n"
    assert "set NUMBA_CACHE_DIR" in done.stderr
