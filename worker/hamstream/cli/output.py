"""Writing to the terminal. Control characters from mail and records are escaped."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click
import msgspec
lazy from rich import progress as bars
lazy from rich.console import Console

json_option = click.option("--json", "as_json", is_flag=True, help="Write JSON.")


def printable(text: object) -> str:
    """Escape control and format characters, so that text cannot drive a terminal."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(*lines: object) -> None:
    click.echo("\n".join(map(printable, lines)))


def note(line: object) -> None:
    click.echo(printable(line), err=True)


def last_note(line: str) -> None:
    """A note that a signal handler may write. It replaces any progress bar."""
    clear_line = "\r\x1b[K" if os.isatty(2) else ""
    os.write(2, f"{clear_line}{printable(line)}\n".encode())


def say_json(*values: object) -> None:
    """One line for each value."""
    click.echo(msgspec.json.Encoder().encode_lines(values), nl=False)


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say(*("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells))


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar with rate and time left, on a terminal only. Yields a function that advances it."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return

    class WithCursor(Console):
        """Never hides the cursor, since a command that a signal ends could not show it again."""

        def show_cursor(self, show: bool = True) -> bool:
            return False

    columns = (
        bars.TextColumn(title),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TextColumn("{task.fields[rate]:,.0f}/s"),
        bars.TimeRemainingColumn(),
    )
    console = WithCursor(stderr=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total, rate=0)
        yield lambda count: bar.update(task, advance=count, rate=bar.tasks[0].speed or 0)


def plain_name(path: str) -> str:
    """A path as text that a record can hold, whatever bytes its name has."""
    return os.fsencode(path).decode(errors="backslashreplace")


def moment(time_ms: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(max(0, min(time_ms / 1000, 2**35))))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def listed(counts: Iterable[tuple[object, int]]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts)
