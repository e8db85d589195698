"""The syntax of HTML tags: their names, their attributes, and where they end."""

import numpy as np

from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.lookup import make_vocabulary
from hamstream.mail.tokens.text import SPACE
from hamstream.mail.tokens.work import ATTRIBUTES, hash_text
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import make_find, packed, peek, peek_lower

# A tag's kind is a set of these. Any other tag, known to browsers or not, leaves a word whole.
(
    BREAKS,  # ends a word
    BLOCK,  # ends an open paragraph
    EMPTY,  # has no content
    RAW,  # its content has no tags
    UNSEEN,  # its content is not text
    FORMATTING,  # goes on after the end of the block that it started in
    NOT_DISPLAYED,
    OWN_COLORS,
    IMAGE,
    ANCHOR,
    PARAGRAPH,
    ITEM,
    HEADING,
    DOCUMENT,
    SVG,
    TABLE,  # this and the next three are in order of depth
    ROW_GROUP,
    ROW,
    CELL,
    FONT,
    SPAN_OF_TEXT,
    STYLE_SHEET,
    DIVISION,
) = (1 << bit for bit in range(23))
_BOX = BREAKS | BLOCK
kind_of = make_vocabulary(
    {
        _BOX: "article aside blockquote center details dl fieldset figcaption figure footer form "
        "header main menu nav ol pre section summary ul",
        _BOX | DIVISION: "address div",
        _BOX | PARAGRAPH: "p",
        _BOX | ITEM: "dd dt li",
        _BOX | HEADING: "h1 h2 h3 h4 h5 h6",
        _BOX | EMPTY: "hr",
        _BOX | TABLE: "table",
        BLOCK | ROW_GROUP: "tbody tfoot thead",
        _BOX | ROW: "tr",
        _BOX | CELL: "caption td th",
        BREAKS | DOCUMENT: "body",
        DOCUMENT: "html",
        BREAKS: "legend option text foreignobject",
        BREAKS | OWN_COLORS: "button select",
        BREAKS | EMPTY: "br",
        BREAKS | EMPTY | IMAGE: "img image input",
        EMPTY | ANCHOR | IMAGE: "area",
        EMPTY: "base basefont bgsound col colgroup embed frame head keygen link meta param source "
        "track wbr",
        BREAKS | RAW | OWN_COLORS: "plaintext textarea xmp",
        RAW | UNSEEN: "script title",
        RAW | UNSEEN | STYLE_SHEET: "style",
        BREAKS | NOT_DISPLAYED: "iframe",
        NOT_DISPLAYED: "datalist desc metadata noembed noframes rp template",
        FORMATTING: "b big code em i nobr s small strike strong tt u",
        FORMATTING | FONT: "font",
        FORMATTING | ANCHOR: "a",
        SVG: "svg",
        SPAN_OF_TEXT: "tspan",
    }
)

# The attributes that are read.
STYLE, CLASS, ID, HREF, HIDDEN, COLOR, TEXT, BGCOLOR, BACKGROUND, SIZE, MEDIA, PLACE = range(1, 13)
DISPLAY, VISIBILITY, FONT_SIZE, SRC, WIDTH, HEIGHT = range(13, ATTRIBUTES)
_attribute = make_vocabulary(
    {
        STYLE: "style",
        CLASS: "class",
        ID: "id",
        HREF: "href xlink:href",
        HIDDEN: "hidden",
        COLOR: "color",
        TEXT: "text",
        BGCOLOR: "bgcolor",
        BACKGROUND: "background",
        SIZE: "size",
        MEDIA: "media",
        PLACE: "x y dy",
        DISPLAY: "display",
        VISIBILITY: "visibility",
        FONT_SIZE: "font-size",
        SRC: "src action",
        WIDTH: "width",
        HEIGHT: "height",
    },
    1 << 8,
)

_MAX_UNCLOSED = 8  # failed searches for an end tag in one mail; each reads to the end of its part
_SLASH, _CLOSE, _EQUALS, _QUOTE, _APOSTROPHE = b"/>=\"'"
_COMMENT = packed(b"<!--")

find_open = make_find(rb"<")
find_close = make_find(rb">")
find_name_end = make_find(rb"[^!-~]|[/>]", is_near=True)
_find_comment_end = make_find(rb"-", rb"[-!]", rb">")
_find_end_tag = make_find(rb"<", rb"/")
_find_attribute_end = make_find(rb"[\0- />=]", is_near=True)
_find_value_end = make_find(rb"[\0- >]", is_near=True)
_find_quote = make_find(rb'"')
_find_apostrophe = make_find(rb"'")


@inline
def skip_spaces(work: Work, at: int, end: int) -> int:
    while at < end and peek(work, at) <= SPACE:
        at += 1
    return at


@inline
def is_letter(work: Work, at: int) -> bool:
    return ord("a") <= peek(work, at) | 0x20 <= ord("z")


@inline
def read_attributes(work: Work, at: int, end: int) -> int:
    """Note the known ones, for `has` and `value`. Returns where the tag's ">" is, or `end`."""
    work.attributes = 0
    while at < end and peek(work, at) != _CLOSE:
        if peek(work, at) <= SPACE or peek(work, at) == _SLASH:
            at += 1
            continue
        name_end = _find_attribute_end(work, at + 1, end)
        index = _attribute(hash_text(work, at, name_end))
        start = stop = at = skip_spaces(work, name_end, end)
        if at < end and peek(work, at) == _EQUALS:
            start, stop, at = _read_value(work, skip_spaces(work, at + 1, end), end)
        index *= not has(work, index)  # the first of two counts; 0 takes what is not wanted
        work.attributes |= 1 << index & ~1
        work.values[np.uint64(index), 0], work.values[np.uint64(index), 1] = start, stop
    return min(at, end)


@inline
def _read_value(work: Work, at: int, end: int) -> tuple[int, int, int]:
    """Where it starts and ends, and where the next attribute may start."""
    if at < end and peek(work, at) == _QUOTE:
        stop = _find_quote(work, at + 1, end)
    elif at < end and peek(work, at) == _APOSTROPHE:
        stop = _find_apostrophe(work, at + 1, end)
    else:
        stop = _find_value_end(work, at, end)
        return at, stop, stop
    return at + 1, stop, stop + 1


@inline
def has(work: Work, attribute: int) -> bool:
    return bool(work.attributes >> attribute & 1)


@inline
def value(work: Work, attribute: int) -> tuple[int, int]:
    return work.values[attribute, 0], work.values[attribute, 1]


@subroutine
def after_other_markup(work: Work, at: int, end: int) -> int:
    """Where a comment, a declaration or an end tag ends. For a "<" that is only text, `at`."""
    if peek_lower(work, at, 4) == _COMMENT:
        return _find_comment_end(work, at + 2, end) + len("-->")
    if peek(work, at + 1) in (ord("!"), ord("?"), _SLASH):
        return find_close(work, at, end) + 1
    return at


@subroutine
def raw_end(work: Work, tag: int, at: int, end: int) -> int:
    """The end tag of a RAW element, or `end`."""
    if work.unclosed == _MAX_UNCLOSED:
        return end
    at = _find_end_tag(work, at, end)
    while at < end:
        name, at = at + 2, _find_end_tag(work, at + 2, end)
        if hash_text(work, name, find_name_end(work, name, at)) == tag:
            return name - len("</")
    work.unclosed += 1
    return end
