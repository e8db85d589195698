"""JSON logs, or readable ones on a terminal. No message holds mail content or a secret."""

import logging
import sys
import time
import traceback
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from hamstream.settings import LogSettings

_QUIET_SECONDS = 10
_LOGGED_FRAMES = 20

Logger = structlog.typing.FilteringBoundLogger
log: Logger = structlog.get_logger()


class _Throttle:
    """One warning of a kind in each quiet period; the next says how many were held back."""

    def __init__(self) -> None:
        self._kinds: dict[tuple[Any, ...], tuple[float, int]] = {}

    def __call__(self, logger: object, level: str, event: EventDict) -> EventDict:
        if level in ("warning", "error"):
            kind = event["event"], event.get("job"), event.get("reason")
            until, held = self._kinds.get(kind, (0, 0))
            if time.monotonic() < until:
                self._kinds[kind] = until, held + 1
                raise structlog.DropEvent
            self._kinds[kind] = time.monotonic() + _QUIET_SECONDS, 0
            if held:
                event["suppressed"] = held
        return event


class _Libraries(logging.Handler):
    """Below WARNING the clients log whole requests, with mail and passwords in them."""

    def emit(self, record: logging.LogRecord) -> None:
        library = record.name.partition(".")[0]
        if library == "hamstream":  # from native/, which cannot import this file
            log.warning(record.getMessage())
        else:
            log.warning("library warning", reason=library, detail=record.getMessage()[:300])


def stack_of(error: Exception) -> str:
    """Where it was raised, without its text, which might quote a mail."""
    return "".join(traceback.format_tb(error.__traceback__, limit=-_LOGGED_FRAMES))


def library_log() -> Logger:
    """For our code inside another program. It writes to the standard logger `hamstream`."""
    processors: list[Processor] = [
        _Throttle(),
        structlog.processors.LogfmtRenderer(key_order=["event"]),
    ]
    logger: Logger = structlog.wrap_logger(
        logging.getLogger("hamstream"), processors, structlog.stdlib.BoundLogger
    )
    return logger


def start_logging(settings: LogSettings) -> None:
    readable = settings.format == "text" or (settings.format == "auto" and sys.stderr.isatty())
    structlog.configure(
        processors=[
            _Throttle(),
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), repr_native_str=True)
            if readable
            else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Libraries()], force=True)
