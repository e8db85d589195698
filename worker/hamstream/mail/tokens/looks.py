"""How an element looks: its colours and font size, and whether its text can be seen."""

from typing import Any

from hamstream.mail.tokens import styles, tags, values
from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.escapes import decode_entities
from hamstream.mail.tokens.sheets import apply_rules
from hamstream.mail.tokens.styles import ATTRIBUTE_RANK, HIDES, declare, declared
from hamstream.mail.tokens.tags import has
from hamstream.mail.tokens.values import INHERITED, ONE, RELATIVE, TRANSPARENT, UNKNOWN
from hamstream.mail.tokens.work import DECODED, PROPERTIES, RECENT_STYLES, hash_text
from hamstream.native.jit import inline, subroutine

Element = Any  # a record of `work.elements`

# An element's flags. GONE takes no room in the layout. Children can undo only the last three.
GONE, OUT_OF_SIGHT, IN_SVG, IN_TABLE, INVISIBLE, TINY, BLENDS_IN = (1 << bit for bit in range(7))
HIDES_IMAGES = GONE | OUT_OF_SIGHT | INVISIBLE
HIDES_TEXT = HIDES_IMAGES | TINY | BLENDS_IN

_MOST_SIZE = 1000 * ONE
_PLAIN_ATTRIBUTES = sum(1 << it for it in (tags.CLASS, tags.ID, tags.SRC, tags.WIDTH, tags.HEIGHT))
_TABLE_PARTS = tags.TABLE | tags.ROW_GROUP | tags.ROW | tags.CELL
_SVG_ATTRIBUTES = (
    (tags.DISPLAY, styles.DISPLAY),
    (tags.VISIBILITY, styles.VISIBILITY),
    (tags.FONT_SIZE, styles.FONT_SIZE),
)


@inline
def inherit(work: Work, element: Element, parent: Element) -> None:
    """Work out the looks of the element whose attributes were read last."""
    element.color, element.background, element.size = parent.color, parent.background, parent.size
    element.marks, element.flags = parent.marks, parent.flags
    has_defaults = element.kind & (tags.NOT_DISPLAYED | tags.OWN_COLORS | tags.SVG)
    if work.attributes & ~_PLAIN_ATTRIBUTES or work.rule_count or has_defaults:
        _restyle(work, element)


@subroutine
def _restyle(work: Work, element: Element) -> None:
    if has(work, tags.STYLE):
        _declare_style(work)
    else:
        styles.clear(work)
    element.flags |= IN_SVG if element.kind & tags.SVG else 0
    _declare_attributes(work, element)
    if work.rule_count:
        element.marks |= apply_rules(work, element.tag, element.marks)
    if styles.has_declared(work):
        _compute(work, element)


@inline
def forget_styles(work: Work) -> None:
    for slot in range(RECENT_STYLES):
        work.style_hashes[slot] = 0


@inline
def _declare_style(work: Work) -> None:
    at, end = tags.value(work, tags.STYLE)
    hashed = hash_text(work, at, end)
    slot = hashed & (RECENT_STYLES - 1)
    if work.style_hashes[slot] != hashed | 1:
        if styles.find_escape(work, at, end) < end:
            at, end = DECODED, styles.simplify(work, DECODED, decode_entities(work, at, end))
        styles.clear(work)
        styles.read_declarations(work, at, end, styles.INLINE_RANK)
        work.style_hashes[slot] = hashed | 1
        for name in range(PROPERTIES):
            work.styles[slot, name] = work.declared[name]
    for name in range(PROPERTIES):
        work.declared[name] = work.styles[slot, name]


@inline
def _declare_attributes(work: Work, element: Element) -> None:
    """What the tag and its attributes other than `style` say. Any CSS overrides them."""
    kind = element.kind
    if kind & tags.NOT_DISPLAYED or has(work, tags.HIDDEN):
        declare(work, styles.DISPLAY, HIDES, ATTRIBUTE_RANK)
    if kind & tags.OWN_COLORS or (kind & tags.ANCHOR and has(work, tags.HREF)):
        declare(work, styles.COLOR, UNKNOWN, ATTRIBUTE_RANK)
    color = tags.COLOR if kind & tags.FONT else tags.TEXT
    if kind & (tags.FONT | tags.DOCUMENT) and has(work, color):
        _declare_color(work, styles.COLOR, color)
    if kind & tags.FONT and has(work, tags.SIZE):  # the smallest of these can be read
        declare(work, styles.FONT_SIZE, values.USUAL_SIZE, ATTRIBUTE_RANK)
    if kind & (_TABLE_PARTS | tags.DOCUMENT):
        if has(work, tags.BGCOLOR):
            _declare_color(work, styles.BACKGROUND, tags.BGCOLOR)
        at, end = tags.value(work, tags.BACKGROUND)
        if has(work, tags.BACKGROUND) and at < end:
            declare(work, styles.IMAGE, styles.SHOWS, ATTRIBUTE_RANK)
    if element.flags & IN_SVG:
        for attribute, name in _SVG_ATTRIBUTES:
            if has(work, attribute):
                at, end = tags.value(work, attribute)
                styles.read_value(work, name, at, end, ATTRIBUTE_RANK)


@subroutine
def _declare_color(work: Work, name: int, attribute: int) -> None:
    """Browsers make some colour of nearly any text in an attribute."""
    at, end = tags.value(work, attribute)
    if at < end:
        end = decode_entities(work, at, end)
        color = values.color(work, tags.skip_spaces(work, DECODED, end), end, False)
        declare(work, name, UNKNOWN if color == values.INVALID else color, ATTRIBUTE_RANK)


@inline
def _compute(work: Work, element: Element) -> None:
    color = declared(work, styles.COLOR, INHERITED)
    if color < INHERITED:
        element.color = color
    background = declared(work, styles.BACKGROUND, TRANSPARENT)
    if declared(work, styles.IMAGE, 0):
        element.background = UNKNOWN
    elif background <= UNKNOWN:
        element.background = background
    elif background == values.CURRENT and element.color != TRANSPARENT:
        element.background = element.color
    size = declared(work, styles.FONT_SIZE, element.size)
    if size & RELATIVE:
        size = element.size * (size - RELATIVE) // ONE
    element.size = min(size, _MOST_SIZE)

    flags = element.flags & ~(TINY | BLENDS_IN)
    visibility = declared(work, styles.VISIBILITY, styles.INHERITS)
    if visibility != styles.INHERITS:
        flags = flags & ~INVISIBLE | INVISIBLE * visibility
    flags |= GONE * declared(work, styles.DISPLAY, 0)
    flags |= OUT_OF_SIGHT * _is_out_of_sight(work, element.kind)
    if flags & IN_SVG:  # its text is scaled, and drawn over shapes
        flags |= TINY * (size == 0)
    else:
        flags |= TINY * (size <= styles.TINY_SIZE)
        flags |= BLENDS_IN * values.blends_in(element.color, element.background)
    element.flags = flags


@inline
def _is_out_of_sight(work: Work, kind: int) -> int:
    """1 if it is transparent, cut down to nothing, or moved off the page."""
    is_box = (kind & tags.BLOCK and not kind & _TABLE_PARTS) or work.declared[styles.DISPLAY]
    has_no_room = 0
    for name in range(styles.HEIGHT, styles.MAX_WIDTH + 1):
        has_no_room |= work.declared[name]
    is_cut = work.declared[styles.OVERFLOW] & has_no_room | work.declared[styles.INDENT]
    is_moved = work.declared[styles.POSITION] & (
        work.declared[styles.LEFT] | work.declared[styles.TOP]
    )
    return int((work.declared[styles.OPACITY] | is_moved | (is_cut if is_box else 0)) & HIDES)
