"""Finds the text parts that a mail program does not show, because it shows HTML in their place.

A parsed mail lists its parts, but not where a multipart ends. So a multipart/alternative or
multipart/related is taken to end once it has had both text and HTML, unless it is the whole mail.
"""

from hamstream.mail import parsed
from hamstream.mail.tokens.categories import MAX_TOKENS, Work
from hamstream.mail.tokens.lookup import make_vocabulary
from hamstream.mail.tokens.work import SOURCE, hash_text
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import low_bytes, make_find, peek, peek8, poke

ALTERNATIVE = 0xFF  # replaces the kind of such a section, in our copy of the mail

_CHOICE, _PAGE, _CALENDAR, _MESSAGE = range(1, 5)
_role = make_vocabulary(
    {
        _CHOICE: "multipart/alternative multipart/related",
        _PAGE: "text/html",
        _CALENDAR: "text/calendar",  # an invitation is shown beside the HTML
        _MESSAGE: "message/rfc822 message/global",
    },
    1 << 5,
)
_find_line_end = make_find(rb"\n")


@inline
def section(work: Work, at: int, end: int) -> tuple[int, int, int]:
    """The kind of the section here, and where its content starts and ends."""
    start = at + parsed.SECTION_HEAD_BYTES
    return peek(work, at), start, min(start + low_bytes(peek8(work, at + 1), 4), end)


@subroutine
def mark_alternatives(work: Work, end: int) -> tuple[int, int]:
    """Returns how many text and HTML parts are shown, and where the first other is, or `end`."""
    texts = work.edges  # free until a text is split into words
    at, first = SOURCE + 4, end
    shown = parts = role = count = marked = 0
    in_choice = is_whole = has_html = False
    while at + parsed.SECTION_HEAD_BYTES <= end:
        head = at
        kind, start, at = section(work, at, end)
        shown += kind in (parsed.TEXT, parsed.HTML)
        if kind == parsed.PART:
            role = _role(hash_text(work, start, _find_line_end(work, start, at)))
            is_whole = role != _MESSAGE and (is_whole or (role == _CHOICE and parts == 0))
            is_over = role == _MESSAGE or (has_html and marked > 0 and not is_whole)
            if is_over or not in_choice:
                in_choice, has_html, count, marked = role == _CHOICE, False, 0, 0
            parts += 1
        elif kind == parsed.ATTACHMENT and role == _PAGE:
            role = 0
        elif kind == parsed.HTML:
            has_html |= in_choice and role == _PAGE
        elif kind == parsed.TEXT and in_choice and role != _CALENDAR and count < MAX_TOKENS:
            texts[count] = head
            count += 1
        while has_html and marked < count:
            poke(work, texts[marked], ALTERNATIVE)
            first = min(first, texts[marked])
            marked += 1
            shown -= 1
    return shown, first
