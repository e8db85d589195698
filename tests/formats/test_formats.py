"""What a release stored opens whole in every later one: each label and each vote survives."""

import uuid
from pathlib import Path

import msgpack
import pytest

from deploy.local.deployment import HAMSTREAM, eventually
from hamstream.model.catalog import ALGORITHM_VERSION
from tests.faults.evidence import read_model
from tests.faults.variants import program
from tests.formats import snapshots
from tests.formats.releases import RELEASES
from tests.formats.snapshots import ERASED_MAIL, FOLDER, build_mail, load_snapshot, restore

FIRST_RELEASE = "bae880b"  # it has no self-labels, rules, votes on senders or per-tenant vote keys
VOTE_COUNTS = {"bae880b": 20, "72306e0": 31}
HAM, SPAM = 0, 1  # class indexes in a stored vote

each_release = pytest.mark.parametrize("commit", RELEASES)
each_later_release = pytest.mark.parametrize(
    "commit", [commit for commit in RELEASES if commit != FIRST_RELEASE]
)
each_source = pytest.mark.parametrize("source", ["snapshot", "export"])
each_successor = pytest.mark.parametrize(
    "ours", [HAMSTREAM, program("next_algorithm")], ids=["this release", "the next"]
)


def votes(rig, model):
    """Each person's vote: its class, time and order, and the journal offset of its mail."""
    stored = read_model(rig.redis, rig.namespace, model).votes
    rows = {key: msgpack.unpackb(it) for key, it in stored.items()}
    # The shorter rows are the history of reports.
    found = {key: [it[n] for n in (0, 1, 2, 4)] for key, it in rows.items() if len(it) > 4}
    return {key: vote for key, vote in found.items() if vote[1]}


def outcome(rig, label, reporter, **given):
    before = rig.redis.xlen(stream := rig.key("outcomes", rig.catalog().active_name))
    rig.produce("feedback", [{"label": label, "reporter": reporter, **given}])
    eventually(lambda: rig.redis.xlen(stream) > before)
    return msgpack.unpackb(rig.redis.xrevrange(stream, count=1)[0][1][b"outcomes"])[-1][2]


def get_tenant_field(commit):
    """Return the feedback field that addresses a vote which `commit` stored for tenant-1."""
    return {} if commit == FIRST_RELEASE else {"tenant": "tenant-1"}


def start_from_stored_data(rig, commit, source, command):
    """Load the snapshot or the export of `commit`, start `command`, and wait for its scorer."""
    if source == "snapshot":
        restore(commit, rig, rig.redis)
    else:
        rig.run("labels", "import", FOLDER / f"{commit}.labels", program=command)
    rig.start(program=command)
    eventually(rig.is_learned)
    rig.wait_for_scorer(rig.version(rig.catalog().active_name))


def read_journal(rig):
    """Return the journal's labels by offset, without those that a tombstone has erased."""
    latest_records = {record.key: record for record in rig.records("labels")}
    return {
        record.offset: msgpack.unpackb(record.value)
        for record in latest_records.values()
        if record.value
    }


def read_self_labels(rig):
    return {offset: label for offset, label in read_journal(rig).items() if "self_label" in label}


def read_learned_offsets(rig):
    """Return the journal offsets of the active model's votes that have a class."""
    stored_votes = read_model(rig.redis, rig.namespace, rig.catalog().active_name).votes
    rows = map(msgpack.unpackb, stored_votes.values())
    return {row[4] for row in rows if len(row) > 4 and row[0] is not None}


def read_vote_classes(rig):
    return {key: vote[0] for key, vote in votes(rig, rig.catalog().active_name).items()}


def load_current_feedback(commit):
    """Return, with its raw mail, the latest feedback record of each vote that has a class."""
    topics = load_snapshot(commit)["topics"]
    events = [msgpack.unpackb(value) for _, value in topics["events"]]
    mails_by_id = {event["id"]: event["raw"] for event in events}
    latest_feedback = {}
    for _, value in topics["feedback"]:
        feedback = msgpack.unpackb(value)
        if "id" in feedback:
            feedback["raw"] = mails_by_id[feedback.pop("id")]
        if commit == FIRST_RELEASE:
            feedback.pop("tenant", None)
        latest_feedback[feedback["raw"], feedback["reporter"], feedback.get("tenant")] = feedback
    return [
        feedback
        for feedback in latest_feedback.values()
        if feedback["label"] != "forget" and feedback["reporter"] not in ("poisoner", "leaver")
    ]


def get_override(rig, raw, **event_fields):
    """Score `raw`. Return its verdict's `decided_by` and label, or None if the score decided."""
    event_id = uuid.uuid4().hex
    rig.produce("events", [{"id": event_id, "raw": raw, **event_fields}])
    (verdict,) = rig.verdicts([event_id])
    return (verdict["decided_by"], verdict["label"]) if verdict.get("decided_by") else None


def assert_labels_can_be_corrected(rig, commit, feedback):
    tenant = get_tenant_field(commit)
    assert outcome(rig, "ham", "user-1", raw=feedback[0]["raw"], **tenant) == "repeat"
    assert outcome(rig, "forget", "user-1", raw=feedback[1]["raw"], **tenant) == "forgotten"
    assert outcome(rig, "ham", "training", raw=feedback[5]["raw"], **tenant) == "relabelled"
    assert outcome(rig, "forget", "user-1", raw=feedback[8]["raw"], tenant="other") == "no_vote"
    assert outcome(rig, "spam", "user-1", raw=feedback[9]["raw"], tenant="tenant-1") == "repeat"
    assert (
        outcome(rig, "forget", "user-1", raw=feedback[8]["raw"], tenant="tenant-1") == "forgotten"
    )
    assert outcome(rig, "forget", "user-2", raw=feedback[3]["raw"], **tenant) == "repeat"
    assert outcome(rig, "forget", "leaver", raw=ERASED_MAIL) == "no_vote"
    assert outcome(rig, "ham", "poisoner", raw=feedback[7]["raw"]) == "excluded"


@each_release
@each_successor
def test_a_stored_deployment_goes_on_with_no_manual_step(rig, commit, ours):
    feedback = restore(commit, rig, rig.redis)
    former = rig.catalog().active
    former_votes = votes(rig, former.name)
    assert len(former_votes) == VOTE_COUNTS[commit]
    assert former.algorithm == RELEASES[commit].algorithm

    rig.start(program=ours)
    active = rig.catalog().active
    assert active.algorithm == ALGORITHM_VERSION + (ours != HAMSTREAM)
    assert (active == former) == (active.algorithm == former.algorithm)
    assert (active.settings.max_tokens, active.settings.ledger_size) == (5000, 500)
    assert active.excluded_reporters == ("poisoner",)
    assert votes(rig, active.name) == former_votes
    assert rig.verdicts_on(1)[0]["model"] == active.name

    assert_labels_can_be_corrected(rig, commit, feedback)
    tenant = get_tenant_field(commit)
    assert outcome(rig, "forget", "user-1", id="first-mail", **tenant) == "forgotten"
    (again,) = rig.lines("model", "rebuild", "again", program=ours)
    assert again["digest"] == f"{rig.head(active.name)['digest']:016x}"


@each_release
@each_successor
def test_a_stored_model_that_was_not_active_can_be_promoted(rig, commit, ours):
    restore(commit, rig, rig.redis)
    former_votes, labels = votes(rig, "textbook"), rig.head("textbook")["labels"]

    (promoted,) = rig.lines("model", "promote", "textbook", program=ours)

    active = rig.catalog().active
    assert (active.name, active.settings.kind) == (promoted["name"], "bernoulli")
    assert (votes(rig, active.name), rig.head(active.name)["labels"]) == (former_votes, labels)
    assert rig.lines("score", __file__, program=ours)[0]["model"] == active.name


@each_release
@each_successor
def test_an_export_gives_every_vote_again(rig, commit, ours, redis_server, tmp_path):
    with type(rig)(rig.brokers, redis_server.url, f"{rig.namespace}-old", tmp_path) as old:
        old.create_topics()
        feedback = restore(commit, old, old.redis)
        former_votes = votes(old, old.catalog().active_name)

    rig.run("labels", "import", FOLDER / f"{commit}.labels", program=ours)
    rig.start(program=ours)
    eventually(rig.is_learned)

    assert votes(rig, rig.catalog().active_name) == former_votes
    assert_labels_can_be_corrected(rig, commit, feedback)


@each_release
@each_source
@each_successor
def test_every_vote_can_be_relabelled_and_forgotten(rig, commit, source, ours):
    start_from_stored_data(rig, commit, source, ours)
    stored_classes, feedback = read_vote_classes(rig), load_current_feedback(commit)
    assert len(stored_classes) == VOTE_COUNTS[commit]

    opposite_labels = {"ham": "spam", "spam": "ham"}
    rig.produce("feedback", [row | {"label": opposite_labels[row["label"]]} for row in feedback])
    eventually(rig.is_learned)
    opposite_classes = {HAM: SPAM, SPAM: HAM, None: None}
    assert read_vote_classes(rig) == {
        key: opposite_classes[class_index] for key, class_index in stored_classes.items()
    }

    rig.produce("feedback", [row | {"label": "forget"} for row in feedback])
    eventually(rig.is_learned)
    assert read_vote_classes(rig) == dict.fromkeys(stored_classes)
    assert rig.head(rig.catalog().active_name)["labels"] == [0, 0]


@each_later_release
@each_source
@each_successor
def test_rules_thresholds_and_trusted_reporters_survive(rig, commit, source, ours):
    start_from_stored_data(rig, commit, source, ours)

    assert rig.lines("rules", "list", program=ours) == snapshots.RULES
    assert rig.lines("tenants", "list", program=ours) == snapshots.TENANT_THRESHOLDS
    reporters = rig.lines("labels", "reporters", program=ours)
    trusted_reporters = {row["reporter"] for row in reporters if row["trusted"]}
    assert trusted_reporters == {"training", snapshots.TRUSTED_REPORTER}

    blocked_mail = build_mail("sales@blocked.example", "new mail")
    assert get_override(rig, blocked_mail) == ("rule", "spam")
    assert get_override(rig, build_mail("sales@unblocked.example", "new mail")) is None
    allowed_mail = build_mail("billing@bank.example", "new mail")
    assert get_override(rig, allowed_mail, tenant="tenant-1") == ("rule", "ham")
    assert get_override(rig, allowed_mail, tenant="tenant-2") is None


@each_later_release
@each_source
@each_successor
def test_votes_on_senders_survive_and_can_be_forgotten(rig, commit, source, ours):
    start_from_stored_data(rig, commit, source, ours)
    voter = {"tenant": "tenant-2", "recipient": "user-5"}

    offer = build_mail("sales@offers.example", "new mail")
    assert get_override(rig, offer, **voter) == ("recipient", "spam")
    assert get_override(rig, offer, tenant="tenant-1", recipient="user-5") is None
    assert get_override(rig, offer, tenant="tenant-2", recipient="user-6") is None
    forged_mail = build_mail("orders@shop.example", "new mail", snapshots.FORGED_HEADER)
    assert get_override(rig, forged_mail, **voter) == ("recipient", "spam")
    assert get_override(rig, build_mail("orders@shop.example", "new mail"), **voter) is None
    list_mail = build_mail("member@other.example", "new mail", snapshots.LIST_HEADER)
    assert get_override(rig, list_mail, recipient="user-6") == ("recipient", "ham")

    reported_mail = build_mail("sales@offers.example", "first offer")
    assert outcome(rig, "forget", "user-5", raw=reported_mail, tenant="tenant-2") == "forgotten"
    rig.wait_for_scorer(rig.version(rig.catalog().active_name))
    assert get_override(rig, offer, **voter) is None


@each_later_release
@each_source
@each_successor
def test_self_labels_count_only_for_their_algorithm_and_stay_erasable(rig, commit, source, ours):
    start_from_stored_data(rig, commit, source, ours)
    active, self_labels = rig.catalog().active, read_self_labels(rig)
    stored_values = [value for _, value in load_snapshot(commit)["topics"]["labels"]]
    assert self_labels == {offset: msgpack.unpackb(stored_values[offset]) for offset in self_labels}
    first_offset, second_offset, overridden_offset = self_labels
    is_same_algorithm = active.algorithm == RELEASES[commit].algorithm
    expected_offsets = {first_offset, second_offset} if is_same_algorithm else set()
    assert read_learned_offsets(rig) & self_labels.keys() == expected_offsets
    stored_votes, stored_digest = votes(rig, active.name), rig.head(active.name)["digest"]

    def erase_labels(*selection):
        return rig.lines("labels", "erase", *selection, "--yes", program=ours)[0]["erased"]

    assert erase_labels("--address", snapshots.SELF_LABEL_RECIPIENT) == 2
    assert list(read_self_labels(rig)) == [overridden_offset]
    active_name = rig.catalog().active_name
    assert votes(rig, active_name) == stored_votes
    assert (rig.head(active_name)["digest"] != stored_digest) == is_same_algorithm

    # Erasing a person's label also erases the self-label that it overrode.
    assert erase_labels("--reporter", "overrider") == 2
    assert read_self_labels(rig) == {}


def test_fields_that_another_release_stored_are_passed_over(rig):
    rig.start("learner").stop()
    (entry, *_) = rig.values("models")
    entry["definition"] |= {"name": "other", "id": "other", "new_field": 1}
    entry["definition"]["settings"]["new_setting"] = 1
    rig.produce("models", [entry | {"name": "other"}], key=b"model:other")
    rig.run("model", "promote", "other")
    rig.traffic.send(10, 10, forms=["raw"])
    learner = rig.start("learner")
    eventually(rig.is_learned)
    learner.stop()

    rig.redis.set(rig.key("head", "other"), msgpack.packb(rig.head("other") | {"new_field": 1}))
    rig.start()
    assert rig.feed(labels=10) == rig.version("other") == 20


def test_a_change_of_counts_or_scores_needs_a_new_algorithm_version(deployment):
    """If this fails, raise ALGORITHM_VERSION, once between releases, and pin the new figures.

    1.labels has a correction, a forget, a repeat and a label past the ledger, for a model so small
    that it prunes.
    """
    deployment.run("labels", "import", Path(__file__).with_name("1.labels"))
    deployment.start()
    deployment.wait_for_scorer(40)
    mail = b"Subject: offer\n\nclick here for the meeting\n"
    found = deployment.model()["digest"], deployment.lines("score", "-", stdin=mail)[0]["score"]
    assert (ALGORITHM_VERSION, *found) == (3, "43cbae448c99bc56", -0.6945106353462687)
