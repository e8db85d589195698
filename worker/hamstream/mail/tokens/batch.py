"""Parsed mails to distinct token hashes. A mail's tokens depend on nothing but its own bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hamstream.mail.batches import Mails, Tokens
from hamstream.mail.parsed import MAX_PARSED_BYTES
from hamstream.mail.tokens.categories import CATEGORIES, MAX_TOKENS, Work, enter, start_of
from hamstream.mail.tokens.names import MAX_NOTES_BYTES, Names, take_notes
from hamstream.mail.tokens.sections import read_mail
from hamstream.mail.tokens.work import SLOTS, SOURCE, scratch
from hamstream.native.jit import inline, kernel, subroutine
from hamstream.native.memory import poke8

_USUAL_TOKENS = 400  # of a mail; if a batch has more, its arrays are doubled
_USUAL_NOTES_BYTES = 8192  # likewise
_NO_NOTES, _NO_ENDS = np.empty(0, np.uint8), np.empty(0, np.int64)


def tokenize(mails: Mails) -> Tokens:
    return _tokenize(mails, _NO_NOTES, _NO_ENDS)[0]


def tokenize_with_names(mails: Mails) -> tuple[Tokens, Names]:
    ends = np.zeros(len(mails.offsets), np.int64)
    notes = np.empty(len(ends) * _USUAL_NOTES_BYTES + MAX_NOTES_BYTES, np.uint8)
    tokens, notes = _tokenize(mails, notes, ends)
    return tokens, Names(mails, tokens.offsets, notes, ends)


def token_names(mails: Mails, i: int) -> list[str]:
    """The text of mail i's tokens, in the order of their hashes."""
    tokens, names = tokenize_with_names(Mails(mails.data, mails.offsets[i : i + 2]))
    return names.at(np.arange(len(tokens.hashes)), tokens.offsets)


def _tokenize(
    mails: Mails, notes: NDArray[np.uint8], ends: NDArray[np.int64]
) -> tuple[Tokens, NDArray[np.uint8]]:
    """Also returns `notes`, or the larger array that has replaced it."""
    data, starts = mails
    offsets, room = np.zeros(len(starts), np.int64), (len(starts) - 1) * _USUAL_TOKENS + MAX_TOKENS
    hashes, repeats, done = np.empty(room, np.uint64), np.empty(room, np.uint16), 0
    while True:
        done = _fill(scratch.records, data, starts, done, hashes, repeats, offsets, notes, ends)
        if done == len(starts) - 1:
            break
        hashes, repeats, notes = _doubled(hashes), _doubled(repeats), _doubled(notes)
    count = offsets.item(-1)
    hashes, repeats = hashes[:count], repeats[:count]
    if 2 * count < room:  # else they would keep much unused room alive
        hashes, repeats = hashes.copy(), repeats.copy()
    return Tokens(hashes, repeats, offsets), notes


def _doubled(array: NDArray[Any]) -> NDArray[Any]:
    larger = np.empty(2 * len(array), array.dtype)
    larger[: len(array)] = array
    return larger


@kernel
def _fill(
    records: NDArray[np.void],
    data: NDArray[np.uint8],
    starts: NDArray[np.int64],
    mail: int,
    hashes: NDArray[np.uint64],
    repeats: NDArray[np.uint16],
    offsets: NDArray[np.int64],
    notes: NDArray[np.uint8],
    ends: NDArray[np.int64],
) -> int:
    """Tokenize from `mail` on while there is room, and return the next mail.

    `notes` and `ends` are those of Names, or empty if no names are wanted.
    """
    work = records[0]
    while mail + 1 < len(starts):
        count = offsets[mail]
        if count + MAX_TOKENS > len(hashes):
            break
        if len(ends) and ends[mail] + MAX_NOTES_BYTES > len(notes):
            break
        read_mail(work, _copy(work, data[starts[mail] : starts[mail + 1]]))
        distinct = _drop_repeats(work, hashes[count:], repeats[count:])
        if len(ends):
            ends[mail + 1] = ends[mail] + take_notes(work, distinct, notes[ends[mail] :])
        mail += 1
        offsets[mail] = count + distinct
    return mail


@subroutine
def _copy(work: Work, mail: NDArray[np.uint8]) -> int:
    size = min(len(mail), MAX_PARSED_BYTES)
    for i in range(size):
        work.bytes[np.uint64(SOURCE + i)] = mail[np.uint64(i)]
    poke8(work, SOURCE + size, 0)
    return SOURCE + size


@subroutine
def _drop_repeats(work: Work, hashes: NDArray[np.uint64], repeats: NDArray[np.uint16]) -> int:
    """Keep each token's first occurrence, category by category."""
    for slot in range(SLOTS):
        work.slots[slot] = 0
    enter(work, 0)
    count = 0
    for category in range(CATEGORIES):
        for i in range(start_of(category), work.ends[category]):
            work.spans[np.uint64(count)] = work.spans[np.uint64(i)]
            count += _count(work, work.hashes[np.uint64(i)], hashes, repeats, count)
    return count


@inline
def _count(
    work: Work, hashed: int, hashes: NDArray[np.uint64], repeats: NDArray[np.uint16], free: int
) -> bool:
    """Returns whether the token is new. No branch tests that, as the CPU could not predict it."""
    hashes[np.uint64(free)], repeats[np.uint64(free)] = hashed, 0
    slot = hashed & (SLOTS - 1)
    while True:
        taken = np.int64(work.slots[np.uint64(slot)])
        index = taken - 1 if taken else free
        if np.int64(hashes[np.uint64(index)]) == hashed:
            break
        slot = (slot + 1) & (SLOTS - 1)
    work.slots[np.uint64(slot)] = index + 1
    repeats[np.uint64(index)] += 1
    return not taken
