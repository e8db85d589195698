"""Holds a deployment at rest to the promise in docs/guarantees.md.

All that it expects follows from the records in the input topics. Its models must differ in name
or algorithm alone, and their ledger must cover the whole journal. It checks the scores of this
release's algorithm only.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import msgpack

from tests.faults.calm import Calm
from tests.faults.evidence import read_model, read_topics

_LABELS = ("ham", "spam", "forget")
_MAILS_AT_ONCE = 2000


@dataclass
class Report:
    counts: Counter = field(default_factory=Counter)
    breaches: dict = field(default_factory=dict)  # kind: the cases

    def breach(self, kind, case):
        self.breaches.setdefault(kind, []).append(case)

    def __str__(self):
        return "\n".join(
            f"{kind}: {len(cases)}, such as {cases[:3]}" for kind, cases in self.breaches.items()
        )


def check(brokers, redis, namespace, *, least_version=0, excused=()):
    """No verdict may be older than `least_version`. Records with `excused` ids may be dead."""
    topics, report = read_topics(brokers, namespace), Report()
    events = {_place(record): (record, _fields(record.value)) for record in topics["events"]}
    verdicts = [msgpack.unpackb(record.value) for record in topics["verdicts"]]
    letters = [msgpack.unpackb(record.value) for record in topics["dead"]]
    dead = {_source(letter): letter["reason"] for letter in letters}
    report.counts["dead letters"] = len(dead)

    _check_mail(report, events, verdicts, dead, excused)
    known = {fields["id"] for _, fields in events.values() if fields}
    standing = _check_feedback(report, topics, known, dead, excused)
    definition, outdated = _models(topics["models"])
    calm = Calm(definition, topics["labels"])
    current = [verdict for verdict in verdicts if verdict["model"] not in outdated]
    _check_scores(report, calm, events, current, least_version)
    stored = read_model(redis, namespace, definition["name"])
    _check_model(report, calm, stored, topics["labels"], standing)
    return report


def _place(record):
    return record.topic, record.partition, record.offset


def _source(value):
    return value["source"]["topic"], value["source"]["partition"], value["source"]["offset"]


def _fields(value):
    """None unless the value is a msgpack map."""
    return msgpack.unpackb(value) if 0x80 <= value[0] < 0x90 else None


def _models(records):
    """The active model's definition, and the names of those that have another algorithm."""
    entries = [msgpack.unpackb(record.value) for record in records]
    models = {it["name"]: it["definition"] for it in entries[::-1] if "definition" in it}
    promoted = [it["name"] for it in entries if it.get("promoted")]
    active = models[promoted[-1] if promoted else entries[0]["name"]]
    return active, {name for name, it in models.items() if it["tokenizer"] != active["tokenizer"]}


def _check_mail(report, events, verdicts, dead, excused):
    judged = Counter()
    for verdict in verdicts:
        judged[place := _source(verdict)] += 1
        record, fields = events.get(place, (None, None))
        given = verdict["id"], verdict["source"]["timestamp"]
        if not fields or given != (fields["id"], record.timestamp):
            report.breach("verdict with a wrong id or source", place)
    for place, (_, fields) in events.items():
        if place not in judged and place not in dead:
            report.breach("mail with no verdict and no dead letter", place)
        elif fields and place in dead and fields["id"] not in excused:
            report.breach("sound mail in the dead letters", (place, dead[place]))
    report.counts["mail records"] = len(events)
    report.counts["mails with a verdict"] = len(judged)
    report.counts["repeated verdicts"] = len(verdicts) - len(judged)


def _check_feedback(report, topics, known, dead, excused):
    """Returns how many votes of each label should stand."""
    journal, latest = defaultdict(list), {}
    written = [msgpack.unpackb(record.value) for record in topics["labels"]]
    peoples = [label for label in written if "self_label" not in label]
    report.counts["self-labels"] = len(written) - len(peoples)
    for label in peoples:
        journal[label.get("receipt", ""), label["order"], label["time_ms"]].append(label)
    report.counts["feedback records"] = len(topics["feedback"])
    report.counts["journal records"] = len(peoples)
    report.counts["repeated journal records"] = len(peoples) - len(journal)
    for record in sorted(topics["feedback"], key=lambda it: (it.timestamp, it.offset)):
        place, fields = _place(record), msgpack.unpackb(record.value)
        receipt = dict(record.headers).get("hamstream-receipt", b"").decode()
        labels = journal.pop((receipt, record.offset, record.timestamp), [])
        sound = fields["label"] in _LABELS and ("raw" in fields or fields["id"] in known)
        if not labels and place not in dead:
            report.breach("feedback with no label and no dead letter", place)
        elif sound and place in dead and fields["id"] not in excused:
            report.breach("sound feedback in the dead letters", (place, dead[place]))
        for label in labels:
            if (label["label"], label["reporter"]) != (fields["label"], fields["reporter"]):
                report.breach("label that differs from its feedback", place)
            latest[fields["id"], fields["reporter"]] = fields["label"]
    for key in journal:
        report.breach("label with no feedback", key)
    return Counter(latest.values())


def _check_scores(report, calm, events, verdicts, least_version):
    by_version = defaultdict(list)
    for verdict in verdicts:
        if fields := events.get(_source(verdict), (None, None))[1]:
            by_version[verdict["model_version"]].append((verdict, fields))
    for version, pairs in sorted(by_version.items()):
        if version < least_version:
            report.breach("verdicts from a part of the model", version)
        calm.learn_up_to(version)
        for first in range(0, len(pairs), _MAILS_AT_ONCE):
            some, mails = zip(*pairs[first : first + _MAILS_AT_ONCE], strict=True)
            for verdict, score in zip(some, calm.scores(mails), strict=True):
                if verdict["score"] != score:
                    report.breach("score that is not of its model_version", verdict["id"])
    report.counts["model versions in verdicts"] = len(by_version)


def _check_model(report, calm, stored, journal, standing):
    end = journal[-1].offset + 1 if journal else 0
    calm.learn_up_to(end)
    head, digest, standing = stored.head, calm.model.digest, standing - calm.unshared()
    report.counts["held votes"] = calm.held().total()
    for what, found, expected in (
        ("version", head.get("progress", {}).get("version", 0), end),
        ("digest", head.get("digest", 0), digest),
        ("counts", calm.digest_of(stored.hashes), digest),
        ("state", head.get("state", calm.model.state), calm.model.state),
        ("labels", head.get("labels", [0, 0]), [standing["ham"], standing["spam"]]),
    ):
        if found != expected:
            report.breach(f"model with wrong {what}", (found, expected))
    if stored.votes != calm.stored_votes():
        report.breach("model with a wrong ledger", (len(stored.votes), len(calm.votes)))
