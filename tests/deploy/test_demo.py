import os
import re
import subprocess
import sys

import psutil

from deploy.local.deployment import ROOT


def demo(folder, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "deploy.local.demo", *arguments],
        cwd=ROOT,
        env=os.environ | {"TMPDIR": str(folder)},
        capture_output=True,
        text=True,
    )


def processes_of(folder):
    everyone = psutil.process_iter(["environ", "name"])
    ours = [it for it in everyone if (it.info["environ"] or {}).get("TMPDIR") == str(folder)]
    # A server's watchdog takes a second to notice that the server has gone.
    return [it.info["name"] for it in ours if it.info["name"] not in ("sh", "sleep")]


def test_the_campaign_slips_through_then_is_caught_and_nothing_is_left(tmp_path):
    done = demo(tmp_path)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "All the mail here is generated" in done.stdout
    assert re.search(r"^  (ham|spam) +[-+]\d+\.\d\d  new/\d+\.eml$", done.stdout, re.M)
    caught = list(map(int, re.findall(r"verdicts: \d+ ham, (\d+) spam", done.stdout)))
    assert caught[0] <= 1
    assert caught[-1] >= 9
    assert int(re.search(r"outcomes: \d+ learned, (\d+) held", done.stdout)[1]) >= 40
    ham, spam, unsure = map(
        int, re.search(r"other spam: (\d+) ham, (\d+) spam, (\d+)", done.stdout).groups()
    )
    assert spam > 20 * (ham + unsure)
    assert "user-1 said spam: learned" in done.stdout
    assert re.search(r"would get today\n +spam, score", done.stdout)
    assert re.search(r"spam reported after delivery: [1-9]", done.stdout)
    assert ", 0 could not be joined" in done.stdout
    assert processes_of(tmp_path) == []
    assert list(tmp_path.iterdir()) == []


def test_a_missing_index_is_named_before_anything_starts(tmp_path):
    done = demo(tmp_path, tmp_path / "absent")

    assert done.returncode == 1
    assert "absent" in done.stderr
    assert "Traceback" not in done.stderr
    assert "Kafka" not in done.stdout
