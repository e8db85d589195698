"""Options that several commands share."""

import functools
import re
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from hamstream.errors import BadUsage
from hamstream.settings import load_settings

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class Moment(click.ParamType[int]):
    """A time in milliseconds since 1970, given as `2h` (ago) or in RFC 3339."""

    name = "time"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", value.strip()):
            return max(0, int((time.time() - float(ago[1]) * _UNIT_SECONDS[ago[2]]) * 1000))
        try:
            return max(0, int(datetime.fromisoformat(value.strip().upper()).timestamp() * 1000))
        except ValueError:
            self.fail(f"{value!r} is not a time such as 90s, 2h, 7d or 2027-01-31T12:00:00Z")


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags for settings, and pass the result as the first argument."""

    @click.option("--config", type=click.Path(path_type=Path), help="A TOML file of settings.")
    @click.option(
        "--set", "pairs", multiple=True, metavar="KEY=VALUE", help="A setting: metrics.port=9000."
    )
    @functools.wraps(command)
    def wrapper(config: Path | None, pairs: tuple[str, ...], **arguments: Any) -> None:
        if not all("=" in pair for pair in pairs):  # not quoted, since it may hold a password
            raise BadUsage("--set takes KEY=VALUE, as in --set metrics.port=9000")
        context = click.get_current_context()
        flags = context.meta["flags"] = dict(pair.split("=", 1) for pair in pairs)
        command(load_settings(config or context.find_root().params["config"], flags), **arguments)

    return wrapper


timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0),
    default=120,
    metavar="SECONDS",
    help="Give up waiting after this long with no label learned. Default: 120.",
)
