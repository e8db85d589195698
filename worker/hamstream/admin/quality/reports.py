"""The reports of a time range, in a temporary SQLite database, so that memory stays bounded."""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hamstream.engine.verdicts_at import BriefVerdict
from hamstream.files.temporary import unusable_folder
from hamstream.mail.batches import Mails
from hamstream.mail.events import Event
from hamstream.mail.journal import FORGET, Label
from hamstream.mail.records import Source
from hamstream.mail.senders import senders_of

_SCHEMA = f"""
PRAGMA cache_size = -32000;  -- in KiB; the rest goes to a file that has no name
CREATE TABLE reports (  -- a row for each mail, tenant and reporter, with their last label
    fingerprint, tenant, reporter, label, time_ms, label_order, sender,
    part, offs, event_ms,  -- the event's place
    verdict, verdict_tenant,
    PRIMARY KEY (fingerprint, tenant, reporter)
);
CREATE INDEX by_place ON reports (part, offs);
CREATE TABLE searched (fingerprint PRIMARY KEY) WITHOUT ROWID;  -- of reports with no source
CREATE TABLE copies (  -- their events, each also under NULL for any tenant and '' for any recipient
    fingerprint, tenant, recipient, part, offs, event_ms
);
CREATE INDEX by_owner ON copies (fingerprint, tenant, recipient, event_ms);
CREATE VIEW joined AS  -- one person may have reported an event both with a tenant and without
    SELECT * FROM (
        SELECT *, row_number() OVER (
            PARTITION BY part, offs, event_ms, reporter ORDER BY time_ms DESC, label_order DESC
        ) AS age
        FROM reports WHERE verdict IS NOT NULL
    ) WHERE age = 1 AND label != '{FORGET}';
CREATE VIEW mistakes AS
    SELECT *, label = 'ham' AS is_rescue, printf('%d:%d:%d', part, offs, event_ms) AS mail
    FROM joined WHERE (label = 'ham') != (verdict IN ('ham', 'unsure'));
"""
_ADD = """
INSERT INTO reports VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)
ON CONFLICT DO UPDATE SET
    label = excluded.label, time_ms = excluded.time_ms, label_order = excluded.label_order,
    part = coalesce(excluded.part, part), offs = coalesce(excluded.offs, offs),
    event_ms = coalesce(excluded.event_ms, event_ms)
WHERE (excluded.time_ms, excluded.label_order) >= (time_ms, label_order)
"""
_TAKE_LATEST_COPY = """
UPDATE reports SET (part, offs, event_ms) = (
    SELECT part, offs, event_ms FROM copies
    WHERE fingerprint = reports.fingerprint AND tenant IS {tenant} AND recipient = {recipient}
        AND event_ms <= reports.time_ms
    ORDER BY event_ms DESC, rowid DESC LIMIT 1
) WHERE part IS NULL
"""


class Sender(NamedTuple):
    address: str  # "" if the mail names none
    mails: int
    reporters: int


class Reports:
    """Add all labels, then any events, which `choose_events` ends, and then the verdicts.

    A tenant of "" stands for none.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run, self._run_many = database.execute, database.executemany
        database.executescript(_SCHEMA)

    def add_labels(self, labels: Sequence[Label]) -> None:
        mails = Mails.join([label.mail for label in labels])
        senders = senders_of(mails)
        rows = (
            (
                *(it.fingerprint, it.tenant or "", (it.reporter or "").lower()),
                *(it.label, it.time_ms, it.order, senders.address(mails, i), *_place(it.source)),
            )
            for i, it in enumerate(labels)
        )
        self._run_many(_ADD, rows)
        searched = ([it.fingerprint] for it in labels if not it.source)
        self._run_many("INSERT OR IGNORE INTO searched VALUES (?)", searched)

    def last_without_source_ms(self) -> int | None:
        """When the last report was given whose event is not known."""
        query = "SELECT max(time_ms) FROM reports WHERE part IS NULL AND label != ?"
        time_ms: int | None = self._run(query, [FORGET]).fetchone()[0]
        return time_ms

    def add_events(self, events: Sequence[Event], fingerprints: Sequence[bytes]) -> None:
        query = f"SELECT * FROM searched WHERE fingerprint IN ({','.join('?' * len(events))})"
        searched = {it for (it,) in self._run(query, fingerprints)}
        rows = (
            (fingerprint, tenant, recipient.lower(), *_place(event.source))
            for event, fingerprint in zip(events, fingerprints, strict=True)
            if fingerprint in searched
            for tenant in (event.tenant or "", None)
            for recipient in (*event.recipients, "")
        )
        self._run_many("INSERT INTO copies VALUES (?, ?, ?, ?, ?, ?)", rows)

    def choose_events(self) -> None:
        """Of a mail's copies before a report, it gets the reporter's own, or else the latest.

        Its own tenant's go first. Then a tenant's report may take a copy that has no tenant, and a
        report that has none may take any.
        """
        for recipient in "reports.reporter", "''":
            for tenant in "reports.tenant", "iif(reports.tenant = '', NULL, '')":
                self._run(_TAKE_LATEST_COPY.format(tenant=tenant, recipient=recipient))

    def add_verdicts(self, partition: int, verdicts: Sequence[BriefVerdict]) -> None:
        """Of the events of one partition."""
        offsets = [it.source.offset for it in verdicts]
        query = "SELECT DISTINCT offs FROM reports WHERE part = ? AND offs BETWEEN ? AND ?"
        if reported := {it for (it,) in self._run(query, (partition, min(offsets), max(offsets)))}:
            self._run_many(
                "UPDATE reports SET verdict = ?, verdict_tenant = ? "
                "WHERE part = ? AND offs = ? AND event_ms = ?",
                (
                    (it.label, it.tenant or "", *_place(it.source))
                    for it in verdicts
                    if it.source.offset in reported
                ),
            )

    def joined(self) -> dict[str, int]:
        """How many reports have a verdict, by tenant."""
        return dict(self._run("SELECT verdict_tenant, count(*) FROM joined GROUP BY 1"))

    def unjoined(self, since_ms: int, until_ms: int) -> dict[str, int]:
        """By tenant: those given in the range, unless their mail is known to be of another time."""
        query = """
            SELECT tenant, count(*) FROM reports
            WHERE verdict IS NULL AND label != ?
                AND coalesce(event_ms, time_ms) >= ? AND coalesce(event_ms, time_ms) < ?
            GROUP BY 1
        """
        return dict(self._run(query, (FORGET, since_ms, until_ms)))

    def mistakes(self, *, rescues: bool) -> dict[str, int]:
        """How many mails were reported against their verdict, by tenant."""
        query = """
            SELECT verdict_tenant, count(DISTINCT mail) FROM mistakes WHERE is_rescue = ? GROUP BY 1
        """
        return dict(self._run(query, [rescues]))

    def senders(self, most: int, *, rescues: bool) -> list[Sender]:
        query = """
            SELECT sender, count(DISTINCT mail), count(DISTINCT verdict_tenant || ' ' || reporter)
            FROM mistakes WHERE is_rescue = ? GROUP BY 1 ORDER BY 2 DESC, 3 DESC, 1 LIMIT ?
        """
        return [Sender(*row) for row in self._run(query, (rescues, most))]


def _place(source: Source | None) -> tuple[int | None, int | None, int | None]:
    return (source.partition, source.offset, source.timestamp) if source else (None, None, None)


@contextlib.contextmanager
def temporary_reports() -> Iterator[Reports]:
    try:
        with contextlib.closing(sqlite3.connect("")) as database:
            yield Reports(database)
    except sqlite3.OperationalError as error:
        raise unusable_folder(OSError(str(error))) from None
