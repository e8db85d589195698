"""Reads CSS declarations, for the properties that can hide text.

`work.declared` has `rank << 32 | value` for each property, or 0. The rank holds all that decides
the cascade, so of two declarations the greater number wins.
"""

from hamstream.mail.tokens import values
from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.lookup import make_vocabulary
from hamstream.mail.tokens.tags import skip_spaces
from hamstream.mail.tokens.text import SPACE, digit
from hamstream.mail.tokens.values import INVALID, ONE, RELATIVE, USUAL_SIZE, find_word_end
from hamstream.mail.tokens.work import DECODED, PROPERTIES, hash_text
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import make_find, move, packed, peek, peek_lower, poke, poke8

# The value of COLOR and BACKGROUND is a colour, and that of FONT_SIZE a length. An IMAGE behind it
# SHOWS text of any colour. The rest are HIDES if they hide text or help to, and otherwise 0.
COLOR, BACKGROUND, FONT_SIZE, IMAGE, DISPLAY, VISIBILITY, OPACITY, OVERFLOW, POSITION = range(9)
HEIGHT, MAX_HEIGHT, WIDTH, MAX_WIDTH, LEFT, TOP, INDENT = range(9, PROPERTIES)
HIDES, INHERITS, SHOWS = 1, 2, 1
_ALL, _FONT, _BACKGROUNDS = range(PROPERTIES, PROPERTIES + 3)

# Ranks. A style sheet's rule has its specificity and its place in between the last two.
ATTRIBUTE_RANK, INLINE_RANK, _IMPORTANT_RANK = 1, 1 << 29, 1 << 30
TINY_SIZE = 4 * ONE  # pixels, at or below which a font cannot be read
_OFF_PAGE = -500 * ONE

_NAMES = {
    COLOR: "color",
    BACKGROUND: "background-color",
    FONT_SIZE: "font-size",
    IMAGE: "background-image",
    DISPLAY: "display",
    VISIBILITY: "visibility",
    OPACITY: "opacity",
    OVERFLOW: "overflow overflow-x overflow-y",
    POSITION: "position",
    HEIGHT: "height",
    MAX_HEIGHT: "max-height",
    WIDTH: "width",
    MAX_WIDTH: "max-width",
    LEFT: "left",
    TOP: "top",
    INDENT: "text-indent",
    _ALL: "all",
    _FONT: "font",
    _BACKGROUNDS: "background",
}
_property = make_vocabulary({number + 1: names for number, names in _NAMES.items()}, 1 << 8)

_NONE, _HIDDEN, _PLACED, _INHERIT, _SIZE, _OTHER, _IMPORTANT = range(1, 8)
_keyword = make_vocabulary(
    {
        _NONE: "none",
        _HIDDEN: "hidden collapse clip",
        _PLACED: "absolute fixed relative",
        _INHERIT: "inherit unset smaller larger",
        _SIZE: "xx-small x-small small medium large x-large xx-large xxx-large initial revert",
        _OTHER: "auto visible scroll static block inline inline-block flex inline-flex grid "
        "inline-grid contents flow-root list-item table inline-table table-row table-cell "
        "table-row-group table-header-group table-footer-group table-caption -webkit-box",
        _IMPORTANT: "important",
    },
    1 << 8,
)
_COMMENT, _URL = packed(b"/*"), packed(b"url(")

find_escape = make_find(rb"""["'(/\\&]""")
_find_comment_end = make_find(rb"\*", rb"/")
_find_closer = make_find(rb"""["')\\\n]""")
_find_colon = make_find(rb":", is_near=True)
_find_value_end = make_find(rb"[;!]", is_near=True)
_find_semicolon = make_find(rb";")
_find_space = make_find(rb"[\0- ]", is_near=True)


@subroutine
def simplify(work: Work, at: int, end: int) -> int:
    """Copy CSS to DECODED, where it may lie already, and return its end.

    Comments become a space and escapes their letter. Strings and url() are emptied.
    """
    out = DECODED
    while at < end:
        stop = find_escape(work, at, end)
        out = move(work, out, at, stop)
        if stop == end:
            break
        byte, at = peek(work, stop), stop + 1
        if peek_lower(work, stop, min(2, end - stop)) == _COMMENT:
            byte, at = SPACE, _find_comment_end(work, stop + 2, end) + 2
        elif byte == ord("\\"):
            byte, at = _escaped(work, at, end)
        elif byte in (ord('"'), ord("'")):
            at = _closer(work, at, end, byte) + 1
        elif byte == ord("(") and peek_lower(work, out - 3, 3) | byte << 24 == _URL:
            at = _closer(work, at, end, ord(")"))
        poke(work, out, byte)
        out += 1
    poke8(work, out, 0)
    return out


@inline
def _closer(work: Work, at: int, end: int, byte: int) -> int:
    while True:
        at = _find_closer(work, at, end)
        if at == end or peek(work, at) in (byte, ord("\n")):
            return at
        at += 1 + (peek(work, at) == ord("\\"))


@inline
def _escaped(work: Work, at: int, end: int) -> tuple[int, int]:
    """The letter after a backslash, or "_" for anything else, and where the escape ends."""
    code, stop = 0, at
    while stop < min(end, at + 6) and digit(peek(work, stop)) >= 0:
        code, stop = code << 4 | digit(peek(work, stop)), stop + 1
    if stop == at:
        code = peek(work, at) if at < end else 0
    stop += stop == at or peek(work, stop) <= SPACE
    return (code if ord("a") <= code | 0x20 <= ord("z") or code == ord("-") else ord("_")), stop


@inline
def clear(work: Work) -> None:
    for name in range(PROPERTIES):
        work.declared[name] = 0


@inline
def has_declared(work: Work) -> bool:
    found = 0
    for name in range(PROPERTIES):
        found |= work.declared[name]
    return found != 0


@inline
def declare(work: Work, name: int, value: int, rank: int) -> None:
    if value != INVALID and rank >= work.declared[name] >> 32:
        work.declared[name] = rank << 32 | value


@inline
def declared(work: Work, name: int, default: int) -> int:
    entry: int = work.declared[name]
    return entry & 0xFFFFFFFF if entry else default


@subroutine
def read_declarations(work: Work, at: int, end: int, rank: int) -> None:
    """Of CSS that is simplified, or has nothing to simplify."""
    while at < end:
        stop = _find_semicolon(work, at, end)
        colon = _find_colon(work, at, stop)
        start = skip_spaces(work, at, colon)
        name = _property(hash_text(work, start, _trim_end(work, start, colon))) - 1
        if name >= 0 and colon < stop:
            bang = _find_value_end(work, colon, stop)
            word = skip_spaces(work, bang + 1, stop)
            if bang == stop:
                read_value(work, name, colon + 1, bang, rank)
            elif _keyword(hash_text(work, word, _trim_end(work, word, stop))) == _IMPORTANT:
                read_value(work, name, colon + 1, bang, rank | _IMPORTANT_RANK)
        at = stop + 1


@inline
def _trim_end(work: Work, start: int, end: int) -> int:
    while end > start and peek(work, end - 1) <= SPACE:
        end -= 1
    return end


@subroutine
def read_value(work: Work, name: int, at: int, end: int, rank: int) -> None:
    at = skip_spaces(work, at, end)
    end = _trim_end(work, at, end)
    if at == end:
        return
    if name == _ALL:
        for each in range(DISPLAY, PROPERTIES):
            declare(work, each, 0, rank)
    elif name in (_FONT, _BACKGROUNDS):
        _read_shorthand(work, name, at, end, rank)
    elif name in (COLOR, BACKGROUND):
        declare(work, name, values.color(work, at, end, True), rank)
    else:
        declare(work, name, _value(work, name, at, end), rank)


@inline
def _read_shorthand(work: Work, name: int, at: int, end: int, rank: int) -> None:
    size, color, image = INVALID, values.TRANSPARENT, 0
    while at < end:
        stop = find_word_end(work, at, end)
        if name == _BACKGROUNDS:
            found = values.color(work, at, end, True)
            image |= found == values.UNKNOWN  # url(), a gradient or a variable
            color = color if found == INVALID else found
        elif size == INVALID and not _is_weight(work, at, end):
            size = _value(work, FONT_SIZE, at, min(end, _find_space(work, at, end)))
        at = skip_spaces(work, _find_space(work, stop, end), end)
    if name == _FONT:
        declare(work, FONT_SIZE, size, rank)
    else:
        declare(work, BACKGROUND, color, rank)
        declare(work, IMAGE, image, rank)


@inline
def _is_weight(work: Work, at: int, end: int) -> bool:
    weight, stop = values.number(work, at, end)
    return weight > 0 and peek(work, stop) <= SPACE


@subroutine
def _value(work: Work, name: int, at: int, end: int) -> int:
    """A function, such as var() or calc(), is not worked out. It is taken to show the text."""
    stop = find_word_end(work, at, end)
    if stop < end and peek(work, stop) == ord("("):
        return USUAL_SIZE if name == FONT_SIZE else SHOWS if name == IMAGE else 0
    size, unit = values.length(work, at, end)
    if unit == INVALID:
        keyword = _keyword(hash_text(work, at, end))
        if name == FONT_SIZE:
            return (
                USUAL_SIZE
                if keyword == _SIZE
                else RELATIVE | ONE
                if keyword == _INHERIT
                else INVALID
            )
        if name == VISIBILITY and keyword == _INHERIT:
            return INHERITS
        hiding = _NONE if name == DISPLAY else _PLACED if name == POSITION else _HIDDEN
        return int(keyword == hiding and DISPLAY <= name <= POSITION) if keyword else INVALID
    if name == FONT_SIZE:
        return unit | size if size >= 0 else INVALID
    if name == OPACITY:
        is_number = peek(work, end - 1) <= ord("9")
        return int(size < values.FAINT) if is_number else INVALID
    pixels = size * USUAL_SIZE // ONE if unit else size
    if name >= LEFT:
        return int(pixels <= _OFF_PAGE)
    return int(pixels <= (0 if unit else ONE)) if name >= HEIGHT else INVALID
