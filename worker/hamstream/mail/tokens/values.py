"""Numbers, lengths and colours, as CSS and HTML write them. Numbers are in thousandths."""

lazy import webcolors  # the names of CSS 3, which are final

from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.lookup import make_lookup, make_vocabulary
from hamstream.mail.tokens.names import text_hash
from hamstream.mail.tokens.text import digit
from hamstream.mail.tokens.work import hash_text
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import make_find, packed, peek, peek_lower

ONE = 1000
INVALID = -1
RELATIVE = 1 << 29  # marks a unit that is a share of the font size
USUAL_SIZE = 16 * ONE
_MAX_ARGUMENT_BYTES = 128
_MOST = 100_000 * ONE

# A colour is 0xRRGGBB, or one of these. An UNKNOWN one is taken to differ from every other.
UNKNOWN, TRANSPARENT, INHERITED, CURRENT = (n << 24 for n in range(1, 5))
BLACK, WHITE = 0, 0xFFFFFF
FAINT = ONE // 10  # nobody reads text that is less opaque than this
_LEAST_CONTRAST = 25  # of 255, in red, green or blue

_RGB, _HSL = packed(b"rgb"), packed(b"hsl")
_pixels = make_vocabulary(  # in one of each unit
    {
        ONE: "px q",
        1333: "pt",
        USUAL_SIZE: "pc rem",
        96 * ONE: "in",
        37_795: "cm",
        3780: "mm",
        8 * ONE: "vw vh vmin vmax",
        RELATIVE | ONE: "em",
        RELATIVE | ONE // 2: "ex ch",
        RELATIVE | ONE // 100: "%",
    },
    1 << 6,
)

find_word_end = make_find(rb"[^0-9a-z#%\-]", is_near=True)


def _named_colors() -> dict[int, int]:
    colors = {name: int(webcolors.name_to_hex(name)[1:], 16) for name in webcolors.names()}
    colors |= {"transparent": TRANSPARENT, "currentcolor": CURRENT, "inherit": INHERITED}
    colors |= {"unset": INHERITED, "initial": BLACK, "windowtext": BLACK, "window": WHITE}
    colors |= {"rebeccapurple": 0x663399, "canvastext": BLACK, "canvas": WHITE}
    return {text_hash(name): color - INVALID for name, color in colors.items()}


_named = make_lookup(_named_colors, 1 << 9)


@subroutine
def number(work: Work, at: int, end: int) -> tuple[int, int]:
    """The number here, and where it ends: at `at`, if there is none."""
    sign = -1 if peek(work, at) == ord("-") else 1
    stop = at + (sign < 0 or peek(work, at) == ord("+"))
    total, place, last = 0, 0, at
    while stop < end:
        figure = peek(work, stop) - ord("0")
        stop += 1
        if figure == ord(".") - ord("0") and not place:
            place = ONE
        elif not 0 <= figure <= 9:
            break
        elif place:
            total, place, last = total + figure * (place // 10), max(1, place // 10), stop
        else:
            total, last = min(10 * total + figure * ONE, _MOST), stop
    return sign * total, last


@subroutine
def length(work: Work, at: int, end: int) -> tuple[int, int]:
    """The size, and a unit of RELATIVE, 0 for pixels, or INVALID. A bare number is pixels."""
    size, stop = number(work, at, end)
    unit_end = find_word_end(work, stop, end)
    unit = _pixels(hash_text(work, stop, unit_end)) if stop < unit_end else ONE
    if stop == at or not unit:
        return 0, INVALID
    return min(size * (unit & ~RELATIVE) // ONE, _MOST), unit & RELATIVE


@subroutine
def color(work: Work, at: int, end: int, needs_sign: bool) -> int:
    """The colour that starts here, or INVALID. An attribute's hex digits need no "#"."""
    stop = find_word_end(work, at, end)
    if stop < end and peek(work, stop) == ord("("):
        return _function(work, at, stop + 1, min(end, stop + _MAX_ARGUMENT_BYTES))
    has_sign = peek(work, at) == ord("#")
    named = INVALID if has_sign else _named(hash_text(work, at, stop)) + INVALID
    if named != INVALID or (needs_sign and not has_sign):
        return named
    digits, rgba = stop - at - has_sign, 0
    if digits not in (3, 4, 6, 8):
        return INVALID
    for place in range(at + has_sign, stop):
        figure = digit(peek(work, place))
        if figure < 0:
            return INVALID
        rgba = rgba << 4 | figure if digits > 4 else rgba << 8 | figure * 0x11
    return rgba if digits in (3, 6) else _with_opacity(rgba >> 8, (rgba & 0xFF) * ONE // 0xFF)


@inline
def _function(work: Work, name: int, at: int, end: int) -> int:
    """Of rgb() or rgba(). Of hsl() only near black and near white are worked out."""
    rgb = count = lightness = 0
    opacity = ONE
    while at < end and peek(work, at) != ord(")") and count < 4:
        amount, stop = number(work, at, end)
        if stop > at:
            is_share = peek(work, stop) == ord("%")
            if count == 3:
                opacity = amount // 100 if is_share else amount
            else:
                level = (amount * 0xFF // 100 if is_share else amount) // ONE
                rgb, lightness = rgb << 8 | max(0, min(level, 0xFF)), level
            count += 1
        at = max(stop, at + 1)
    if count < 3 or peek_lower(work, name, 3) not in (_RGB, _HSL):
        return UNKNOWN
    if peek_lower(work, name, 3) == _HSL:
        margin = _LEAST_CONTRAST // 2
        rgb = BLACK if lightness < margin else WHITE if lightness > 0xFF - margin else UNKNOWN
    return _with_opacity(rgb, opacity)


@inline
def _with_opacity(rgb: int, opacity: int) -> int:
    return TRANSPARENT if opacity < FAINT else rgb


@inline
def blends_in(text: int, background: int) -> bool:
    if max(text, background) >= UNKNOWN:
        return text == TRANSPARENT
    red, green = (text >> 16) - (background >> 16), (text >> 8 & 0xFF) - (background >> 8 & 0xFF)
    return max(abs(red), abs(green), abs((text & 0xFF) - (background & 0xFF))) < _LEAST_CONTRAST
