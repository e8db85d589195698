"""The stack of open HTML elements, which are opened and closed much as a browser does it.

An element has its tag's hash and kind, where its attributes start, and its looks. `holder` is the
index of the element that its loose content goes to: itself, except that a browser moves text
between a table's cells to before the table.

A mail has a budget of steps. Past it, or past the limits on rules and depth, all text is shown.
"""

import numpy as np

from hamstream.mail.tokens import looks, tags, values
from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.names import text_hash
from hamstream.mail.tokens.tags import BLOCK, CELL, FORMATTING, ROW, ROW_GROUP, TABLE
from hamstream.mail.tokens.work import MAX_ELEMENTS
from hamstream.native.jit import inline, subroutine

MAX_STEPS = 1 << 22  # a step is an element or rule looked at, or a byte of a tag read again

_MAX_REOPENED = 4
_FRAME = TABLE | ROW_GROUP | ROW
_TABLE_PARTS = _FRAME | CELL
_IMPLIED = text_hash("html"), text_hash("body")


@subroutine
def begin_document(work: Work) -> None:
    looks.forget_styles(work)
    root = work.elements[0]
    root.tag = root.holder = root.marks = root.flags = work.depth = work.attributes = 0
    root.kind, root.size = tags.DOCUMENT, values.USUAL_SIZE
    root.color, root.background = values.BLACK, values.WHITE
    for tag in _IMPLIED:
        push(work, tag, tags.DOCUMENT, 0)


@inline
def top(work: Work) -> looks.Element:
    return work.elements[np.uint64(work.depth)]


@inline
def text_flags(work: Work) -> int:
    """The flags of the element that text goes to now."""
    flags: int = work.elements[np.uint64(top(work).holder)].flags
    return flags if work.steps_left > 0 else 0


@inline
def push(work: Work, tag: int, kind: int, start: int) -> None:
    """Open the element whose attributes were read last."""
    if work.depth + 1 == MAX_ELEMENTS:
        work.steps_left = 0
        return
    outer = top(work)
    parent = outer if kind & _TABLE_PARTS else work.elements[np.uint64(outer.holder)]
    work.depth += 1
    element = top(work)
    element.tag, element.kind, element.start = tag, kind, start
    element.holder = outer.holder if kind & _FRAME else work.depth
    looks.inherit(work, element, parent)
    element.flags |= outer.flags & looks.IN_TABLE | (looks.IN_TABLE if kind & TABLE else 0)


@inline
def is_out_of_place(work: Work, kind: int) -> bool:
    """Browsers ignore rows and cells outside a table."""
    return kind & _TABLE_PARTS > TABLE and not top(work).flags & looks.IN_TABLE


@inline
def ended_by_start(work: Work, kind: int) -> int:
    """The index of the outermost element that a start tag of this kind closes, or 0."""
    part = kind & _TABLE_PARTS
    if part > TABLE:
        index = _search(work, 0, (part - 1) & _TABLE_PARTS, 0, 0)
        return index + 1 if 0 < index < work.depth else 0
    if part and top(work).kind & _FRAME:
        return _search(work, 0, TABLE, 0, 0)
    if kind & tags.ANCHOR and kind & FORMATTING:
        return _search(work, 0, tags.ANCHOR, BLOCK, 0)
    if kind & tags.HEADING and top(work).kind & tags.HEADING:
        return int(work.depth)
    item = (
        _search(work, 0, tags.ITEM, BLOCK, tags.DIVISION | tags.PARAGRAPH)
        if kind & tags.ITEM
        else 0
    )
    return item or (_search(work, 0, tags.PARAGRAPH, BLOCK, 0) if kind & BLOCK else 0)


@inline
def ended_by_end(work: Work, tag: int, kind: int) -> int:
    """The index of the element that this end tag closes, or 0."""
    if kind & (tags.DOCUMENT | tags.EMPTY):
        return 0
    if top(work).tag == tag:
        return int(work.depth)
    walls = TABLE if kind & _TABLE_PARTS else TABLE | CELL if kind & (BLOCK | FORMATTING) else BLOCK
    return _search(work, tag, kind & tags.HEADING, walls, 0)


@subroutine
def _search(work: Work, tag: int, kinds: int, walls: int, gaps: int) -> int:
    """The innermost element with this tag or one of these kinds, or 0 if a wall comes first."""
    index: int = work.depth if work.steps_left > 0 else 0
    while index:
        element = work.elements[index]
        if element.tag == tag or element.kind & kinds:
            break
        index = 0 if element.kind & walls and not element.kind & gaps else index - 1
        work.steps_left -= 1
    return index


@inline
def close(work: Work, index: int, end: int) -> None:
    """Close this element and those in it. It may read the attributes of earlier tags."""
    last, work.depth = work.depth, index - 1
    if last > index:
        _reopen(work, index, last, end)


@subroutine
def _reopen(work: Work, index: int, last: int, end: int) -> None:
    """Formatting outlives its block, except in a table, and a block outlives formatting."""
    kind = work.elements[index].kind
    if kind & _TABLE_PARTS or work.elements[index - 1].kind & _FRAME:
        return
    lasting = FORMATTING | BLOCK if kind & FORMATTING else FORMATTING
    for inner in range(max(index + 1, last + 1 - _MAX_REOPENED), last + 1):
        element = work.elements[inner]
        if element.kind & lasting and work.steps_left > 0:
            work.steps_left -= tags.read_attributes(work, element.start, end) - element.start
            push(work, element.tag, element.kind, element.start)
