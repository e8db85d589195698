"""send_reports.py SPOOL [DOMAIN]: publishes what spool-report saved, oldest first.

The reporter is the user's address, and the tenant is its domain, as in the milter's events.
DOMAIN completes the logins that have none.

A file is removed only once Kafka has its label. One that can never be sent is renamed *.refused.
One that fails for now stays, and holds up no other. An error that concerns all ends the run.
"""

import asyncio
import logging
import os
import stat
import sys
from pathlib import Path

from hamstream import Client, Retry, Stop, TooLarge, encode_label

# A larger mail may time out, or make a broker hang up, while Kafka takes all the others.
LARGE_BYTES = 1_000_000


class Unsendable(Exception):
    """Trying this report again would not help."""


def reporter_and_tenant(login: str, default_domain: str) -> tuple[str, str | None]:
    if "@" in login:
        return login, login.rpartition("@")[2].lower()
    if default_domain:
        return f"{login}@{default_domain}", default_domain
    # The model trusts the reporter `training`, so no login may go by that name.
    return "training (user)" if login == "training" else login, None


def read_report(report: Path, default_domain: str) -> tuple[str, bytes, bool]:
    """Returns its reporter, its feedback record, and whether its mail is large."""
    if not stat.S_ISREG(report.stat().st_mode):
        raise Unsendable("not a regular file")
    try:
        label, user, raw = report.read_bytes().split(b"\n", 2)
        reporter, tenant = reporter_and_tenant(user.decode(), default_domain)
        value = encode_label(label.decode(), raw=raw, reporter=reporter, tenant=tenant)
    except (ValueError, Stop) as error:
        raise Unsendable(error) from None
    return reporter, value, len(raw) > LARGE_BYTES


async def send_report(
    client: Client, report: Path, default_domain: str, delayed: set[str]
) -> str | None:
    """Returns why the report has to wait, if it has. `delayed` holds the reporters of those."""
    reporter, value, is_large = read_report(report, default_domain)
    if is_large and reporter in delayed:
        return "it may correct an earlier report that waits"
    try:
        await client.send_feedback([(None, value, ())], reporter)
    except Retry as error:
        if not is_large:
            raise
        delayed.add(reporter)
        return str(error)
    report.unlink()  # noqa: ASYNC240 - nothing else runs meanwhile
    return None


def set_aside(report: Path) -> Path:
    """Returns where the report is now."""
    try:
        return report.rename(report.with_suffix(".refused"))
    except OSError:
        return report


async def send(reports: list[Path], default_domain: str = "") -> int:
    status, delayed = 0, set[str]()
    async with Client() as client:
        for report in reports:
            try:
                problem = await send_report(client, report, default_domain, delayed)
            except FileNotFoundError:
                continue
            except (Unsendable, TooLarge) as error:
                report, problem = set_aside(report), str(error)
            except (OSError, MemoryError) as error:
                problem = repr(error)
            if problem:
                print(f"{report}: {problem}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    logging.disable()  # cron would mail aiokafka's warnings, which repeat the error below
    spool = Path(sys.argv[1])
    default_domain = sys.argv[2].lower() if len(sys.argv) > 2 else ""
    try:
        spooled = sorted(path for path in spool.iterdir() if path.suffix == ".report")
        if not os.access(spool, os.W_OK):  # each run would send them all again
            raise Stop(f"no permission to remove files from {spool}")
        sys.exit(asyncio.run(send(spooled, default_domain)))
    except (OSError, Retry, Stop) as error:
        sys.exit(f"reports stay in the spool: {error}")
