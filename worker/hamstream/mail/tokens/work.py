"""The scratch memory for one mail, and how a token is hashed and noted in it.

`work` is one record of LAYOUT, which every subroutine of the tokenizer is given.
`work.bytes` holds the fixed names and the regions below, with slack after each, so that kernels may
read and write whole blocks. A token is two spans of it, before TEXT_END: a prefix with its colon,
which is empty for a body word, and a value.
"""

import mmap
import threading
from collections.abc import Callable, Iterable

import numpy as np

from hamstream.mail.parsed import MAX_PARSED_BYTES, Damage
from hamstream.mail.tokens.categories import CATEGORIES, MAX_TOKENS, Work
from hamstream.mail.tokens.international import ascii_host
from hamstream.native.jit import formula, inline, subroutine, table
from hamstream.native.memory import BLOCK_BYTES, peek16_lower, scramble, unlikely

MAX_VALUE_BYTES = 64
MAX_TEXT_BYTES = 2 * MAX_PARSED_BYTES
MAX_ORDERED_HEADERS = 40
SLOTS = 1 << 13  # of the hash table that finds repeated tokens

_SLACK = 4 * BLOCK_BYTES
SOURCE = 2048  # a copy of the mail
TEXT = SOURCE + MAX_PARSED_BYTES + _SLACK  # the plain text made from it
TEXT_END = TEXT + MAX_TEXT_BYTES
TWINS = TEXT_END + 2 * _SLACK  # at each letter of the text, what it looks like: see lookalikes.py
SHOWN = TWINS + MAX_TEXT_BYTES + _SLACK  # what a reader sees of the HTML parts, entities and all
HIDDEN = SHOWN + MAX_PARSED_BYTES + _SLACK  # the rest of their text
DECODED = HIDDEN + MAX_PARSED_BYTES + _SLACK  # the latest style, URL or subject, tidied
_END = DECODED + 2 * MAX_PARSED_BYTES + _SLACK

LINK_RANKS, MAX_LINKS = 3, 16  # links of each rank
MAX_ELEMENTS = 1 << 14  # that are open at once
MAX_RULES, RULE_BUCKETS = 1 << 14, 1 << 9
MAX_ELEMENT_NAMES = 1 << 12
PROPERTIES, ATTRIBUTES = 16, 19
RECENT_STYLES = 64


def _integers(names: str) -> list[tuple[str, type]]:
    return [(name, np.int64) for name in names.split()]


# elements.py, sheets.py and links.py explain these three.
_ELEMENT = np.dtype(_integers("tag kind start holder marks color background size flags"))
_RULE = np.dtype([*_integers("name next mark own above"), ("declared", np.int64, PROPERTIES)])
_LINK = np.dtype(_integers("start end form"))

LAYOUT = np.dtype(
    [
        ("category", np.int64),
        ("count", np.int64),  # where the category's next token goes
        ("limit", np.int64),  # where the category ends
        ("ends", np.int64, CATEGORIES),
        ("traits", np.int64),
        ("hops", np.int64),
        ("sender", np.int64, 2),  # where the value of From starts and ends
        ("headers", np.int64),
        ("text_end", np.int64),
        ("text_goal", np.int64),  # appending pauses once `text_end` is here
        ("run_end", np.int64),  # `text_end` after the last letter of a script without spaces
        ("twin_at", np.int64),  # where the latest letter of Greek, Cyrillic or the like is
        ("ascii_host", np.int64),  # the id of that Python function
        # HTML
        ("shown_end", np.int64),
        ("hidden_end", np.int64),
        ("unclosed", np.int64),  # searches for an end tag that failed
        ("steps_left", np.int64),  # for following the mail's elements and style rules
        ("depth", np.int64),  # the index of the innermost open element
        ("attributes", np.int64),  # a bit for each known attribute of the latest tag
        ("values", np.int64, (ATTRIBUTES, 2)),  # where each one's value starts and ends
        ("anchor", np.int64, 2),  # the open link's URL, until the link shows something
        ("declared", np.int64, PROPERTIES),  # see styles.py
        ("style_hashes", np.int64, RECENT_STYLES),  # of `style` attributes, which often repeat
        ("styles", np.int64, (RECENT_STYLES, PROPERTIES)),  # what each declares
        ("rule_count", np.int64),
        ("mark_count", np.int64),
        ("buckets", np.uint16, RULE_BUCKETS),
        # Links
        ("link_counts", np.int64, LINK_RANKS),
        ("host_count", np.int64),
        ("hosts", np.int64, LINK_RANKS * MAX_LINKS),  # the hashes of those that gave tokens
        ("links", _LINK, LINK_RANKS * MAX_LINKS),
        # Tokens
        ("header_names", np.int64, MAX_ORDERED_HEADERS),
        ("hashes", np.int64, MAX_TOKENS),
        ("spans", np.int64, MAX_TOKENS),
        ("edges", np.int64, MAX_TOKENS),  # where each word of the latest text starts and ends
        ("slots", np.uint16, SLOTS),
        # Large, and seldom used beyond their start
        ("element_names", np.int64, MAX_ELEMENT_NAMES),
        ("elements", _ELEMENT, MAX_ELEMENTS),
        ("rules", _RULE, MAX_RULES),
        ("bytes", np.uint8, _END),
    ]
)

_PREFIXES = (
    "attachment closing damage file headers hidden hidden-url hops links opening part path shape "
    "tag trait url"
)
_TRAITS = (
    "invisible-character",
    "styled-letter",
    "emoji",
    "hidden-text",
    "user-in-url",
    "links-to-sender",
    "no-link-to-sender",
    "mixed-scripts",
    "mostly-hidden",
    "tangled-html",
)
(
    INVISIBLE_CHARACTER,
    STYLED_LETTER,
    EMOJI,
    HIDDEN_TEXT,
    USER_IN_URL,
    LINKS_TO_SENDER,
    NO_LINK_TO_SENDER,
    MIXED_SCRIPTS,
    MOSTLY_HIDDEN,
    TANGLED_HTML,
) = (1 << bit for bit in range(len(_TRAITS)))
_DAMAGE = [str(flag.name).lower() for flag in Damage]
_NUMBERS = ["0", "1", "2", "3", *["4-5"] * 2, *["6-9"] * 4, "10+"]
MOST_COUNTED = len(_NUMBERS) - 1
_NAMES = " ".join(
    ["", *(f"{name}:" for name in _PREFIXES.split()), *_TRAITS, *_DAMAGE, *_NUMBERS, ""]
)
FIXED_NAMES = _NAMES.encode()  # at the start of `work.bytes`
_LENGTH_BITS = 8

assert 2 * MAX_TOKENS < SLOTS < 1 << 16  # the table stays half empty, and a slot is a uint16
assert len(_NAMES) <= SOURCE
assert MAX_RULES < 1 << 16  # a bucket is a uint16
assert max(len(_TRAITS), len(_DAMAGE)) <= 32  # the bits that the summary looks at
assert MAX_VALUE_BYTES < 1 << _LENGTH_BITS  # a span's length fits its bits,
assert (TEXT_END + _SLACK) << _LENGTH_BITS < 1 << 31  # and two spans fit one int64

# Each has a byte that UTF-8 never has, so no text can turn a factor into zero.
_KEYS = (0x2D35_8DCC_AAFF_78A5, 0x4B33_A62E_FE33_D4A3, 0x5A8F_F7C1_D6E8_9B47, 0x61C8_8646_80FD_83EB)
# At n, the mask for the lowest n - 8 bytes of eight.
_mask = table(lambda: np.array([0] * 8 + [(1 << 8 * n) - 1 for n in range(8)] + [-1] * 9))


def fixed(name: str) -> int:
    """The span of one of the fixed names."""
    start = _NAMES.index(f" {name} ") + 1
    return span(start, start + len(name))


def _spans(names: Iterable[str]) -> Callable[[int], int]:
    """Make a table of these names' spans. The 32 entries after the last are empty spans."""
    return table(lambda: np.array([*map(fixed, names), *[0] * 32]))


trait_name, damage_name, number_name = _spans(_TRAITS), _spans(_DAMAGE), _spans(_NUMBERS)


@formula
def span(start: int, end: int) -> int:
    return start << _LENGTH_BITS | (end - start)


@formula
def bounds(span: int) -> tuple[int, int]:
    start = span >> _LENGTH_BITS
    return start, start + (span & (1 << _LENGTH_BITS) - 1)


@inline
def hash_text(work: Work, start: int, end: int) -> int:
    """Ignores the case of ASCII letters. It takes 16 bytes at a time."""
    state = end - start
    while unlikely(end - start > 16):
        state = _mix(state, peek16_lower(work, start, 0), peek16_lower(work, start, 1))
        start += 16
    size = max(end - start, 0)
    low, high = peek16_lower(work, start, 0), peek16_lower(work, start, 1)
    return _mix(state, low & _mask(size + 8), high & _mask(size))


@inline
def _mix(state: int, low: int, high: int) -> int:
    return scramble(scramble(low ^ _KEYS[0], high ^ _KEYS[1]) ^ state, _KEYS[2])


@inline
def hash_both(prefix_hash: int, value_hash: int) -> int:
    return scramble(prefix_hash ^ _KEYS[3], value_hash ^ _KEYS[0])


@inline
def note(work: Work, hashed: int, prefix: int, value: int) -> None:
    count = work.count
    if count < work.limit:
        work.hashes[np.uint64(count)] = hashed
        work.spans[np.uint64(count)] = prefix << 32 | value
        work.count = count + 1


@inline
def hash_span(work: Work, span: int) -> int:
    start, end = bounds(span)
    return hash_text(work, start, end)


@inline
def add_hashed(work: Work, prefix: int, prefix_hash: int, start: int, end: int) -> None:
    """Note a prefixed token, unless its value is empty or too long."""
    if 0 < end - start <= MAX_VALUE_BYTES:
        note(work, hash_both(prefix_hash, hash_text(work, start, end)), prefix, span(start, end))


@subroutine
def add(work: Work, prefix: int, start: int, end: int) -> None:
    add_hashed(work, prefix, hash_span(work, prefix), start, end)


@inline
def add_span(work: Work, prefix: int, value: int) -> None:
    start, end = bounds(value)
    add(work, prefix, start, end)


class _Scratch(threading.local):
    """Kernels release the GIL, so each thread has its own."""

    def __init__(self) -> None:
        # Only pages that are used take memory. numpy would ask for huge pages at this size.
        self.records = np.frombuffer(mmap.mmap(-1, LAYOUT.itemsize, mmap.MAP_PRIVATE), LAYOUT)
        self.records["ascii_host"] = id(ascii_host)
        self.text_end = self.records["text_end"]
        self.bytes = self.records["bytes"][0].data
        self.bytes[: len(FIXED_NAMES)] = FIXED_NAMES


scratch = _Scratch()
