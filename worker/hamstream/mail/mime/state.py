"""What the reader knows while it reads one mail, and how it writes sections.

Kernels pass one READER record by reference. Its `*_start`, `*_end` and `*_at` are addresses.
`digest_at` is 0 unless fingerprints are wanted, and `split_at` unless the mail is being split.
"""

import threading
from typing import Any

import numpy as np

from hamstream.mail.mime import limits
from hamstream.mail.parsed import MAX_PARSED_BYTES, SECTION_HEAD_BYTES
from hamstream.native.jit import subroutine
from hamstream.native.memory import BLOCK_BYTES, poke, poke4

type Reader = Any
type Span = tuple[int, int]

# The key headers, which no amount of other headers can push out. Others are OTHER.
MESSAGE_ID, FROM, DATE, SUBJECT, TO, REPLY_TO, TYPE, ENCODING, DISPOSITION, OTHER = range(10)

SLACK_BYTES = 2 * BLOCK_BYTES  # past the end of a span, which may be read, or written by a copy
CONTENT = 0  # a section that only `split` gets: where a part's decoded content lies, as two u32


def _record(integers: str, *others: Any) -> np.dtype[np.void]:
    return np.dtype([*((name, np.int64) for name in integers.split()), *others], align=True)


# After room for one value, the scratch space has a joined boundary for each level, and a charset.
JOINED_START = limits.MAX_VALUE_BYTES + SLACK_BYTES
_JOINED_BYTES = (limits.MAX_DEPTH + 2) * limits.MAX_JOINED_BYTES
FIELD = _record("key name_start name_end value_start value_end")
MULTIPART = _record("boundary_start boundary_end next_at end is_digest depth")
READER = _record(
    "out_at digest_at scratch_at split_at transcode damage work_left text_left html_left "
    "listing_left parts_left field_count keys_seen open_count type_start type_end charset_start "
    "charset_end charset header_charset encoding_start encoding_end has_escape is_named is_flowed",
    ("key_rows", np.int64, OTHER),
    ("fields", FIELD, limits.MAX_HEADERS + OTHER),
    ("open", MULTIPART, limits.MAX_DEPTH),
    ("scratch", np.uint8, JOINED_START + _JOINED_BYTES + SLACK_BYTES),
)

# Sections are written with no check for room, so the limits must add up to less than a parsed mail.
# Past their limits come the key headers, one other header and one file name, each at most a value.
_BUDGETS = limits.MAX_HEADER_BYTES + limits.MAX_TEXT_BYTES + limits.MAX_HTML_BYTES
_OVERRUN = (OTHER + 2) * (limits.MAX_VALUE_BYTES + 5 * limits.MAX_NAME_BYTES)
assert _BUDGETS + limits.MAX_LISTING_BYTES + _OVERRUN + SLACK_BYTES < MAX_PARSED_BYTES
assert limits.MAX_FILE_NAME_BYTES <= limits.MAX_VALUE_BYTES  # it is decoded in the scratch space


class _State(threading.local):
    """Kernels release the GIL, so each thread has its own."""

    def __init__(self) -> None:
        self.records = np.empty(1, READER)


per_thread = _State()


@subroutine
def end_section(r: Reader, kind: int, end: int) -> int:
    """Keep what was written from SECTION_HEAD_BYTES past `out_at`. Returns the bytes it took."""
    size: int = end - r.out_at
    poke(r.out_at, kind)
    poke4(r.out_at + 1, size - SECTION_HEAD_BYTES)
    r.out_at = end
    return size
