"""The temporary folder. Its failures name it, so that nobody blames the file being read."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

from hamstream.errors import Stop


def _folder() -> str:
    """Python would fall back on other folders, the current one too, and put mail there."""
    return os.environ.get("TMPDIR") or "/tmp"


def unusable_folder(error: OSError) -> Stop:
    return Stop(
        f"cannot use the temporary folder {_folder()}: {error.strerror or error}",
        "set TMPDIR to a writable folder with enough room",
    )


@contextlib.contextmanager
def temporary_copy(blocks: Iterable[bytes]) -> Iterator[IO[bytes]]:
    """A file that holds all the blocks, to read from its start. It has no name to clean up."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(tempfile.TemporaryFile(dir=_folder()))
            file.writelines(blocks)
            file.seek(0)
        except OSError as error:
            with contextlib.suppress(OSError):  # closing tries the failed write again
                stack.close()
            raise unusable_folder(error) from None
        yield file
