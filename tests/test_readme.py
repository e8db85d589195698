import mailbox
import os
import random
import re
import signal
import subprocess
import sys

import pytest

from deploy.local import mailgen
from deploy.local.deployment import ROOT
from deploy.local.processes import free_port
from hamstream.cli.group import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def shell_blocks(page):
    return re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_readmes_session_works_as_written(deployment, tmp_path):
    """The run's servers and Python stand in for deploy/dev's, which has tests of its own."""
    rng, junk = random.Random(7), mailbox.mbox(tmp_path / "Junk.mbox")
    good = mailbox.Maildir(tmp_path / "Maildir")
    for _ in range(300):
        junk.add(mailgen.spam(rng))
        good.add(mailgen.ham(rng))
    junk.close()
    (tmp_path / "new.eml").write_bytes(mailgen.spam(rng))
    for path, text in {
        "deploy/dev": "#!/bin/sh\n",
        ".venv/bin/activate": f"PATH={tmp_path}/.venv/bin:$PATH\n",
        ".venv/bin/hamstream": f'#!/bin/sh\nexec "{sys.executable}" -m hamstream "$@"\n',
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
        (tmp_path / path).chmod(0o755)

    with subprocess.Popen(
        ["bash", "-e", "-c", shell_blocks(PAGES[0])[1] + "wait $!\n"],
        cwd=tmp_path,
        env=deployment.environment(metrics_port=free_port()),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as session:
        try:
            shown = session.communicate(timeout=200)[0]
        finally:
            if session.poll() != 0:
                os.killpg(session.pid, signal.SIGKILL)
    assert session.returncode == 0
    assert "600 learned" in shown
    assert len(re.findall(r"^spam +\+[\d.]+ +new\.eml$", shown, re.MULTILINE)) == 2
    assert "new.eml: learned" in shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings
            ]


def test_the_manuals_commands_and_options_exist():
    lines = [line for page in PAGES for block in shell_blocks(page) for line in block.splitlines()]
    calls = [
        line.partition("#")[0].split()[1:]
        for line in map(str.strip, lines)
        if re.match("hamstream (?!unix)", line)
    ]
    assert len(calls) > 20
    for words in calls:
        command = cli
        while hasattr(command, "get_command"):
            command = command.get_command(None, words.pop(0))
            assert command, words
        options = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options
