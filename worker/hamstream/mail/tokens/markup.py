"""Sorts the text of an HTML part into shown and hidden, and notes its tags and anchors."""

from hamstream.mail.tokens import categories, elements, links, looks, tags, values
from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.sheets import read_sheets
from hamstream.mail.tokens.text import SPACE
from hamstream.mail.tokens.work import HIDDEN, SHOWN, TANGLED_HTML, add, fixed, hash_text
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import (
    BLOCK_BYTES,
    copy_block,
    make_find,
    packed,
    peek,
    peek_lower,
    poke,
    poke8,
)

MAX_TAGS = 30  # of each part

_TAG = fixed("tag:")
_LINK_ATTRIBUTES = 1 << tags.HREF | 1 << tags.SRC
_SLASH = ord("/")
_CDATA = packed(b"<![cdata")

_find_visible = make_find(rb"[^\0- ]")


@inline
def begin_mail(work: Work) -> None:
    work.shown_end, work.hidden_end = SHOWN, HIDDEN
    work.unclosed, work.steps_left = 0, elements.MAX_STEPS


@subroutine
def read_html(work: Work, at: int, end: int) -> None:
    """Append its text, with its entities, at `work.shown_end` and `work.hidden_end`."""
    categories.enter(work, categories.TAIL)
    work.limit = min(work.limit, work.count + MAX_TAGS)
    work.anchor[1] = 0
    read_sheets(work, at, end)
    elements.begin_document(work)
    while at < end:
        stop = tags.find_open(work, at, end)
        if work.anchor[1] or elements.text_flags(work) & looks.HIDES_TEXT:
            _append_text(work, at, stop)
        else:
            work.shown_end = _copy(work, work.shown_end, at, stop)
        at = stop
        if at == end:
            break
        if tags.is_letter(work, at + 1):
            at = _read_start_tag(work, at + 1, end)
        elif peek(work, at + 1) == _SLASH:
            at = _read_end_tag(work, at + 2, end)
        else:
            at = _read_other_markup(work, at, end)
    _end_anchor(work, links.UNSEEN)
    _break_words(work, 0)
    poke8(work, work.shown_end, 0)
    poke8(work, work.hidden_end, 0)
    if work.steps_left <= 0:
        work.traits |= TANGLED_HTML


@subroutine
def _append_text(work: Work, at: int, end: int) -> None:
    flags = elements.text_flags(work)
    if not flags & looks.HIDES_TEXT:
        work.shown_end = _copy(work, work.shown_end, at, end)
        if work.anchor[1] and _find_visible(work, at, end) < end:
            _end_anchor(work, links.SHOWN)
        return
    work.hidden_end = _copy(work, work.hidden_end, at, end)
    has_gap = at < end and min(peek(work, at), peek(work, end - 1)) <= SPACE
    if has_gap and not flags & (looks.GONE | looks.TINY):
        poke(work, work.shown_end, SPACE)
        work.shown_end += 1


@inline
def _copy(work: Work, to: int, at: int, end: int) -> int:
    copy_block(work, to, at)
    for offset in range(BLOCK_BYTES, end - at, BLOCK_BYTES):
        copy_block(work, to + offset, at + offset)
    return to + end - at


@inline
def _break_words(work: Work, flags: int) -> None:
    """An element that is gone from the layout ends no word of the shown text."""
    poke(work, work.shown_end, SPACE)
    work.shown_end += not flags & looks.GONE
    poke(work, work.hidden_end, SPACE)
    work.hidden_end += peek(work, work.hidden_end - 1) > SPACE


@inline
def _end_anchor(work: Work, rank: int) -> None:
    if work.anchor[1]:
        links.note_link(work, work.anchor[0], work.anchor[1], links.ATTRIBUTE, rank)
        work.anchor[1] = 0


@inline
def _read_start_tag(work: Work, name: int, end: int) -> int:
    name_end = tags.find_name_end(work, name, end)
    tag = hash_text(work, name, name_end)
    kind = tags.kind_of(tag)
    if work.count < work.limit:
        add(work, _TAG, name, name_end)
    is_ignored = elements.is_out_of_place(work, kind)
    ended = 0 if is_ignored else elements.ended_by_start(work, kind)
    if ended:
        _close(work, ended, end)
    tag_end = tags.read_attributes(work, name_end, end)
    depth = work.depth
    if not is_ignored:
        elements.push(work, tag, kind, name_end)
    flags = elements.top(work).flags if work.steps_left > 0 else 0
    if kind & tags.BREAKS or (kind & tags.SPAN_OF_TEXT and tags.has(work, tags.PLACE)):
        _break_words(work, flags)
    elif flags & looks.HIDES_TEXT and not work.elements[depth].flags & looks.HIDES_TEXT:
        _break_words(work, looks.GONE)
    if work.attributes & _LINK_ATTRIBUTES or work.anchor[1]:
        _note_links(work, kind, flags)
    if kind & tags.EMPTY or (flags & looks.IN_SVG and peek(work, tag_end - 1) == _SLASH):
        work.depth = depth
    elif kind & tags.RAW:
        stop = tags.raw_end(work, tag, tag_end, end)
        if not kind & tags.UNSEEN and tag_end + 1 < stop:
            _append_text(work, tag_end + 1, stop)
        if stop < end or not kind & tags.UNSEEN:
            return stop
        work.depth = depth
    return tag_end + 1


@subroutine
def _note_links(work: Work, kind: int, flags: int) -> None:
    """Those of the latest start tag. An image or a shape also makes the open anchor shown."""
    if kind & tags.ANCHOR and tags.has(work, tags.HREF):
        _end_anchor(work, links.UNSEEN)
        work.anchor[0], work.anchor[1] = tags.value(work, tags.HREF)
    if flags & looks.HIDES_IMAGES or kind & tags.UNSEEN:
        return
    if _is_tiny(work, tags.WIDTH) or _is_tiny(work, tags.HEIGHT):
        return
    if kind & tags.IMAGE or (flags & looks.IN_SVG and not kind & tags.ANCHOR):
        _end_anchor(work, links.SHOWN)
    if kind & (tags.IMAGE | tags.BLOCK) and tags.has(work, tags.SRC):
        start, end = tags.value(work, tags.SRC)
        links.note_link(work, start, end, links.ATTRIBUTE, links.LOADED)


@inline
def _is_tiny(work: Work, attribute: int) -> bool:
    if not tags.has(work, attribute):
        return False
    start, end = tags.value(work, attribute)
    pixels, stop = values.number(work, start, end)
    return stop > start and pixels <= values.ONE


@inline
def _read_end_tag(work: Work, name: int, end: int) -> int:
    name_end = tags.find_name_end(work, name, end)
    tag = hash_text(work, name, name_end)
    kind = tags.kind_of(tag)
    if kind & tags.ANCHOR:
        _end_anchor(work, links.UNSEEN)
    ended = elements.ended_by_end(work, tag, kind)
    if ended:
        _close(work, ended, end)
    elif kind & tags.BREAKS:
        _break_words(work, elements.text_flags(work))
    return (
        name_end if peek(work, name_end) == ord(">") else tags.find_close(work, name_end, end)
    ) + 1


@inline
def _close(work: Work, index: int, end: int) -> None:
    element = work.elements[index]
    if element.kind & tags.BREAKS:
        _break_words(work, element.flags)
    elements.close(work, index, end)


@inline
def _read_other_markup(work: Work, at: int, end: int) -> int:
    if peek_lower(work, at, 8) == _CDATA and elements.text_flags(work) & looks.IN_SVG:
        return at + len("<![CDATA[")
    stop = tags.after_other_markup(work, at, end)
    if stop == at:
        _append_text(work, at, at + 1)
    return max(stop, at + 1)
