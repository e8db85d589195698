import gzip
import random

import pytest

from deploy.local.deployment import HAMSTREAM, ROOT
from deploy.local.mailgen import write_corpus
from tests.support.permissions import UNPRIVILEGED, file_size_limit

EXPORT = (ROOT / "tests/formats/1.labels").read_bytes()


@pytest.fixture(params=["missing", "read-only", "full"])
def unusable(request, tmp_path):
    """The command, with TMPDIR at such a folder."""
    if request.param != "missing":
        (tmp_path / "scratch").mkdir(0o500 if request.param == "read-only" else 0o700)
    limit = file_size_limit(1) if request.param == "full" else ()
    return *UNPRIVILEGED, *limit, "env", f"TMPDIR={tmp_path / 'scratch'}", *HAMSTREAM


def test_the_folder_is_named_and_nothing_is_published(deployment, unusable, tmp_path):
    (tmp_path / "mail").write_bytes(b"Subject: a\n\n" + random.Random(1).randbytes(2000))
    for command in (["train", "--spam", tmp_path / "mail"], ["labels", "import", "-"]):
        said = deployment.run(*command, stdin=EXPORT, program=unusable, status=1).stderr
        assert said.startswith(f"hamstream: cannot use the temporary folder {tmp_path}/scratch: ")
        assert "TMPDIR" in said
    assert deployment.records("feedback") == deployment.records("labels") == []


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_importing_a_regular_file_needs_none(deployment, tmp_path, pack):
    (tmp_path / "file").write_bytes(pack(EXPORT))
    program = *file_size_limit(0), *HAMSTREAM
    assert deployment.lines("labels", "import", tmp_path / "file", program=program)[0]["imported"]


def test_a_report_with_no_folder_for_matplotlib_fails_before_the_run(deployment, tmp_path):
    index, nowhere = write_corpus(tmp_path, 4, seed=1), f"{tmp_path}/full/index/nowhere"
    program = *file_size_limit(0), "env", f"MPLCONFIGDIR={nowhere}", *HAMSTREAM
    outputs = "--scores", tmp_path / "scores", "--report", tmp_path / "page"
    said = deployment.run("evaluate", index, *outputs, program=program, status=1).stderr
    assert "cannot use the temporary folder" in said
    assert not (tmp_path / "scores").exists()
