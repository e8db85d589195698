"""The entry point of the `hamstream` command. It sets up Ctrl-C before it imports anything slow."""

import atexit
import gc
import os
import sys
lazy import logging

from hamstream.cli.interrupts import exit_on_interrupt
from hamstream.errors import BadUsage, Retry, Stop
lazy from hamstream.cli.group import cli
lazy from hamstream.cli.output import note
lazy from hamstream.ops.memory import tune_memory


def main() -> None:
    exit_on_interrupt()
    tune_memory()
    atexit.register(gc.freeze)  # or the last collection would go through all of numba's objects
    # numpy would start a BLAS thread per core, and we use none.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Without a handler, Python prints warnings of errors that we report ourselves.
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())
    try:
        try:
            cli(prog_name="hamstream")
        except UnicodeEncodeError as error:
            raise BadUsage(f"{error.object[:100]!r} is not UTF-8") from None
    except (Stop, Retry, OSError) as error:
        note(f"hamstream: {error}")
        sys.exit(2 if isinstance(error, BadUsage) else 1)
