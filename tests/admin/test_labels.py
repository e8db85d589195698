import random

import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from deploy.local import mailgen
from deploy.local.deployment import eventually
from hamstream.admin.labels.erasure import Selection
from hamstream.errors import Stop
from hamstream.files.archive import Stored, read_archive, write_archive
from hamstream.mail.journal import JOURNAL_FORMAT, Label
from hamstream.mail.mime import parse
from hamstream.model.catalog import Definition
from hamstream.model.settings import ModelSettings

rng = random.Random(6)
PRIVATE = b"From: Patient <Patient@example.org>\nSubject: results\n\nxylophonitis confirmed\n"


def test_erased_text_leaves_the_journal_the_model_and_every_later_copy(
    trained, deployment, tmp_path
):
    feedback = [{"label": "spam", "raw": PRIVATE}, {"label": "spam", "raw": mailgen.campaign(rng)}]
    trained.produce("feedback", feedback)
    trained.wait_for_scorer(1002)
    trained.run("labels", "export", old := tmp_path / "old.labels")
    assert trained.lines("model", "words", "xylophonitis")[0]["counts"]["spam"] > 0

    erase = ["labels", "erase", "--address", "patient@example.org"]
    asked = trained.run(*erase, stdin=b"n\n", status=1)
    assert "1 label (1 spam)" in asked.stdout
    assert trained.model()["name"] == "default"
    (erased,) = trained.lines(*erase, stdin=b"y\n")
    assert (erased["erased"], erased["within_hours"]) == (1, 24)
    assert [model["name"] for model in trained.lines("model", "list")] == [erased["model"]]
    assert trained.lines("model", "words", "xylophonitis")[0]["counts"]["spam"] == 0
    trained.wait_for_scorer(1003)
    digest = trained.model()["digest"]
    assert trained.lines("model", "rebuild", "early")[0]["digest"] == digest

    at_once = {"cleanup.policy": "compact", "max.compaction.lag.ms": "100"}
    journal = ConfigResource(ConfigResourceType.TOPIC, trained.settings.topic("labels"), at_once)
    trained.administer("alter_configs", [journal])
    eventually(lambda: not any(b"xylophonitis" in it["mail"] for it in trained.values("labels")))
    assert len(trained.values("labels")) == 1001
    assert trained.lines("labels", "import", old) == [
        {"imported": 0, "present": 1001, "left_out": 1}
    ]
    assert trained.lines("model", "rebuild", "late")[0]["digest"] == digest

    # An empty namespace with other settings takes the file's, and keeps the gap in the offsets.
    trained.run("labels", "export", new := tmp_path / "new.labels")
    assert b"xylophonitis" not in new.read_bytes()
    deployment.start(model_kind="bernoulli")
    assert deployment.lines("labels", "import", new)[0]["imported"] == 1001
    assert deployment.lines("labels", "import", "-", stdin=new.read_bytes())[0]["imported"] == 0
    deployment.wait_for_scorer(1002)
    assert deployment.model()["digest"] == digest
    for each in (trained, deployment):
        (heard,) = each.lines("feedback", "ham", "-", "--wait", stdin=feedback[1]["raw"])
        assert heard["outcome"] == "relabelled"
    assert deployment.model()["digest"] == trained.model()["digest"] != digest

    # The other journal's offsets mean nothing here: only the erased record itself stays out.
    deployment.run("labels", "export", newest := tmp_path / "newest.labels")
    assert trained.lines("labels", "import", newest)[0]["left_out"] == 0


@pytest.fixture
def archive(tmp_path):
    with write_archive(str(tmp_path / "a"), Definition.new("m", ModelSettings())) as write:
        write([Stored(0, b"key", b"no label")])
    return tmp_path / "a"


def test_a_file_cut_or_changed_anywhere_is_refused(archive):
    whole = archive.read_bytes()
    assert archive.stat().st_mode & 0o077 == 0
    with read_archive(str(archive)) as opened:
        assert list(opened.records()) == [(0, b"key", b"no label")]
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :]):
            archive.write_bytes(damaged)
            with (
                pytest.raises(Stop, match=r"damaged|not a file that|has format 3"),
                read_archive(str(archive)),
            ):
                pass


def test_a_file_that_is_overwritten_after_its_check_is_refused(archive):
    with read_archive(str(archive)) as opened:
        archive.write_bytes(archive.read_bytes().replace(b"no label", b"\0" * 9))
        with pytest.raises(Stop, match="changed while"):
            list(opened.records())


def test_a_file_with_a_record_that_the_learner_could_not_read_changes_nothing(deployment, archive):
    assert "record 1" in deployment.run("labels", "import", archive, status=1).stderr
    assert deployment.records("labels") == deployment.records("models") == []


def test_an_export_that_fails_leaves_the_former_file(archive):
    former = archive.read_bytes()
    with pytest.raises(Stop), write_archive(str(archive), Definition.new("m", ModelSettings())):
        raise Stop
    assert (archive.read_bytes(), list(archive.parent.iterdir())) == (former, [archive])


@pytest.mark.parametrize(
    ("selection", "matches"),
    [
        (Selection(reporter="desk"), True),
        (Selection(reporter="des"), False),
        (Selection(reporter="(anonymous)"), False),
        (Selection(address="Patient <PATIENT@example.org>"), True),
        (Selection(address="tient@example.org"), False),
        (Selection(tenant="clinic", before_ms=501), True),
        (Selection(tenant="clinic", before_ms=500), False),
        (Selection(reporter="desk", tenant="other"), False),
    ],
)
def test_a_label_is_selected_only_if_it_meets_all_that_is_given(selection, matches):
    label = Label(JOURNAL_FORMAT, "ham", 500, 0, b"", parse([PRIVATE]).mail(0), "desk", "clinic")
    assert selection.matches(label) == matches


def test_labels_with_no_reporter_are_selected_by_the_name_that_is_shown_for_them():
    assert Selection(reporter="(anonymous)").matches(Label(JOURNAL_FORMAT, "ham", 5, 0, b"", b""))
