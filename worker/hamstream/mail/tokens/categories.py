"""The order of a mail's tokens. The default model gives earlier tokens more weight.

Each token belongs to a category, and the categories come in the order below. Each has a fixed
amount of room and ignores tokens beyond it, so padding one category cannot crowd out another.
"""

from itertools import accumulate
from typing import Any

import numpy as np

from hamstream.native.jit import inline, subroutine, table

Work = Any  # a record of work.LAYOUT

OPENING, SUBJECT, SHAPES, SENDER, LINKS, SUMMARY = range(6)
HOPS, ORDER, STRUCTURE, BODY, CLOSING, TAIL, HIDDEN, HIDDEN_LINKS = range(6, 14)
BODY_WORDS, HIDDEN_WORDS = 2000, 48

# The room of each. A repeated token takes room each time.
_CATEGORY_TOKENS = {
    OPENING: 20,
    SUBJECT: 32,
    SHAPES: 64,
    SENDER: 64,
    LINKS: 128,
    SUMMARY: 32,
    HOPS: 192,
    ORDER: 128,
    STRUCTURE: 96,
    BODY: BODY_WORDS,
    CLOSING: 60,
    TAIL: 96,  # recipients and HTML tags
    HIDDEN: HIDDEN_WORDS,
    HIDDEN_LINKS: 12,
}
CATEGORIES = len(_CATEGORY_TOKENS)
MAX_TOKENS = sum(_CATEGORY_TOKENS.values())

start_of = table(lambda: np.array([0, *accumulate(_CATEGORY_TOKENS.values())]))


@subroutine
def clear(work: Work) -> None:
    for category in range(CATEGORIES):
        work.ends[category] = start_of(category)
    work.category = work.count = 0


@inline
def enter(work: Work, category: int) -> None:
    """The next tokens go to this category. It also brings `work.ends` up to date."""
    work.ends[np.uint64(work.category)] = work.count
    work.category = category
    work.count = work.ends[np.uint64(category)]
    work.limit = start_of(category + 1)
