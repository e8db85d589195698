"""Tokens for links: the host, its parent domains, the start of the path, and the shape.

A link that a gateway has wrapped in its own URL gives the tokens of the link inside.
"""

from hamstream.mail.tokens import categories
from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.escapes import decode_entities, decode_percents
from hamstream.mail.tokens.international import MAX_HOST_BYTES
from hamstream.mail.tokens.links import ATTRIBUTE, LOADED, PLAIN_TEXT, SHOWN, UNSEEN
from hamstream.mail.tokens.lookup import make_vocabulary
from hamstream.mail.tokens.shapes import add_cases
from hamstream.mail.tokens.sites import site
from hamstream.mail.tokens.text import SPACE
from hamstream.mail.tokens.work import (
    DECODED,
    LINKS_TO_SENDER,
    MAX_LINKS,
    MAX_VALUE_BYTES,
    NO_LINK_TO_SENDER,
    TEXT_END,
    USER_IN_URL,
    add,
    fixed,
    hash_text,
)
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import call_python, make_find, move, packed, peek, peek_lower

MAX_PATH_PIECES = 2
MAX_LOADED_TOKENS = 16

_MAX_WRAPPERS = 4
_MAX_WRITTEN_HOST_BYTES = 4096  # with escapes and invisible characters
_LINK_BYTES = 2 * MAX_HOST_BYTES + MAX_PATH_PIECES * MAX_VALUE_BYTES  # of text, at most
_URL, _HIDDEN_URL, _PATH = fixed("url:"), fixed("hidden-url:"), fixed("path:")
_PERCENT, _SLASH, _BACKSLASH, _DOT = b"%/\\."
_WEB_SCHEMES = tuple(map(packed, (b"http", b"https", b"ftp")))
_V1, _V2, _V3 = map(packed, (b"/v1/url?", b"/v2/url?", b"/v3/__"))
_URL_IS, _U_IS = packed(b"url="), packed(b"u=")

_SAFE_LINKS, _URL_DEFENSE = 1, 2
_wrapper = make_vocabulary(
    {
        _SAFE_LINKS: "safelinks.protection.outlook.com safelinks.protection.office365.us "
        "safelinks.protection.partner.outlook.cn",
        _URL_DEFENSE: "urldefense.com urldefense.us urldefense.proofpoint.com",
    },
    1 << 5,
)

_find_ampersand = make_find(rb"&")
_find_line_break = make_find(rb"[\t\n\r]")
_find_text_end = make_find(rb"""[\0- "'<>]""")
_find_user_end = make_find(rb"[@/\\?#]", is_near=True)
_find_host_end = make_find(rb"[^0-9a-z._%\-\x80-\xff]", is_near=True)
_find_not_plain = make_find(rb"[%\x80-\xff]")
_find_not_letter = make_find(rb"[^a-z]", is_near=True)
_find_piece_end = make_find(rb"[^0-9a-z]", is_near=True)
_find_parameter = make_find(rb"[?&]", rb"u")
_find_v3_end = make_find(rb"_", rb"_", rb";")
_find_at_sign = make_find(rb"@")
_find_dot = make_find(rb"\.", is_near=True)


@subroutine
def add_links(work: Work) -> int:
    """Note the tokens of the listed links. Returns how many are shown or loaded."""
    categories.enter(work, categories.LINKS)
    work.host_count = 0
    sender, size = _sender_site(work) if work.link_counts[SHOWN] else (0, 0)
    found = False
    for index in range(work.link_counts[SHOWN]):
        start, end = _add_link(work, SHOWN, index)
        if not found and 0 < size <= end - start and hash_text(work, end - size, end) == sender:
            found = site(work, start, end)[0] == end - size
    if size and work.host_count:
        work.traits |= LINKS_TO_SENDER if found else NO_LINK_TO_SENDER
    count: int = work.host_count + work.link_counts[LOADED]
    work.limit = min(work.limit, work.count + MAX_LOADED_TOKENS)
    _add_rank(work, LOADED)
    categories.enter(work, categories.HIDDEN_LINKS)
    _add_rank(work, UNSEEN)
    return count


@inline
def _add_rank(work: Work, rank: int) -> None:
    for index in range(work.link_counts[rank]):
        if work.count < work.limit:
            _add_link(work, rank, index)


@subroutine
def _add_link(work: Work, rank: int, index: int) -> tuple[int, int]:
    """Returns where its host starts and ends in the text. Only a shown link may repeat a host."""
    link = work.links[rank * MAX_LINKS + index]
    at, end = _unescaped(work, link.start, link.end, link.form)
    host = host_end = user_end = wrappers = 0
    is_absolute = True
    while work.text_end + _LINK_BYTES < TEXT_END:
        if link.form == ATTRIBUTE or wrappers:
            at, is_absolute = _after_scheme(work, at, end)
        name, user_end = at, _find_user_end(work, at, end)
        while is_absolute and user_end < end and peek(work, user_end) == ord("@"):
            name, user_end = user_end + 1, _find_user_end(work, user_end + 1, end)
        host = work.text_end
        host_end = _write_host(work, name, user_end, link.form != ATTRIBUTE)
        if name > at and rank != UNSEEN:  # bank.example@real.example
            work.traits |= USER_IN_URL
        inner, inner_end = _unwrap(work, host, host_end, user_end, end, wrappers)
        if inner == inner_end:
            break
        at, end, wrappers = inner, inner_end, wrappers + 1
    is_mail_address = user_end < end and peek(work, user_end) == ord("@")
    if host == host_end or is_mail_address or not (is_absolute or site(work, host, host_end)[1]):
        return 0, 0
    hashed = hash_text(work, host, host_end)
    for earlier in range(work.host_count if rank != SHOWN else 0):
        if work.hosts[earlier] == hashed:
            return 0, 0
    work.hosts[work.host_count] = hashed
    work.host_count += 1
    work.text_end = host_end
    if rank == UNSEEN:
        add_suffixes(work, _HIDDEN_URL, host, host_end)
    else:
        add_cases(work, _URL, at, end)
        add_suffixes(work, _URL, host, host_end)
        _add_path(work, user_end, end)
    return host, host_end


@inline
def _unescaped(work: Work, at: int, end: int, form: int) -> tuple[int, int]:
    """Without entities, and without the tabs and line breaks that browsers pass over."""
    if (
        form == PLAIN_TEXT
        or min(_find_ampersand(work, at, end), _find_line_break(work, at, end)) == end
    ):
        return at, end
    end = decode_entities(work, at, end)
    if form != ATTRIBUTE:
        return DECODED, _find_text_end(work, DECODED, end)
    out = at = _find_line_break(work, DECODED, end)
    while at < end:
        stop = _find_line_break(work, at + 1, end)
        out, at = move(work, out, at + 1, stop), stop
    return DECODED, out


@inline
def _after_scheme(work: Work, at: int, end: int) -> tuple[int, bool]:
    """Where the host would start, and whether the URL says that it has one."""
    while at < end and peek(work, at) <= SPACE:
        at += 1
    colon = _find_not_letter(work, at, end)
    has_scheme = colon < end and peek(work, colon) == ord(":")
    start = first = colon + 1 if has_scheme else at
    while start < end and peek(work, start) in (_SLASH, _BACKSLASH):
        start += 1
    if start - first >= 2 or (has_scheme and peek_lower(work, at, colon - at) in _WEB_SCHEMES):
        return start, True
    return (end if has_scheme else at), False


@subroutine
def _write_host(work: Work, at: int, end: int, in_prose: bool) -> int:
    """Write the host's usual spelling at `work.text_end`, and return where it ends."""
    end = _find_host_end(work, at, end)
    at = max(at, end - _MAX_WRITTEN_HOST_BYTES)
    if _find_not_plain(work, at, end) < end:
        stop = call_python(work, work.ascii_host, work.text_end, in_prose, 0, at, end)
    else:
        stop = move(work, work.text_end, max(at, end - MAX_HOST_BYTES), end)
    while stop > work.text_end and peek(work, stop - 1) == _DOT:
        stop -= 1
    return stop


@inline
def _unwrap(work: Work, host: int, host_end: int, at: int, end: int, depth: int) -> tuple[int, int]:
    """The URL inside a wrapper whose path starts at `at`, or an empty span."""
    parent = min(_find_dot(work, host, host_end) + 1, host_end)
    kind = _wrapper(hash_text(work, host, host_end)) | _wrapper(hash_text(work, parent, host_end))
    if not kind or depth == _MAX_WRAPPERS:
        return end, end
    if kind == _URL_DEFENSE and peek_lower(work, at, min(6, end - at)) == _V3:
        return at + len("/v3/__"), _find_v3_end(work, at + len("/v3/__"), end)
    version = peek_lower(work, at, end - at)
    name, size = (_URL_IS, len("url=")) if kind == _SAFE_LINKS else (_U_IS, len("u="))
    while at < end and (kind == _SAFE_LINKS or version in (_V1, _V2)):
        at = _find_parameter(work, at, end) + 1
        if at + size < end and peek_lower(work, at, size) == name:
            percent, slash = (ord("-"), ord("_")) if version == _V2 else (_PERCENT, _SLASH)
            stop = _find_ampersand(work, at, end)
            return DECODED, decode_percents(work, at + size, stop, percent, slash)
    return end, end


@inline
def _add_path(work: Work, at: int, end: int) -> None:
    for _ in range(MAX_PATH_PIECES):
        start, at = at + 1, _find_piece_end(work, at + 1, end)
        if 0 < at - start <= MAX_VALUE_BYTES:
            piece, work.text_end = work.text_end, move(work, work.text_end, start, at)
            add(work, _PATH, piece, work.text_end)


@subroutine
def add_suffixes(work: Work, prefix: int, at: int, end: int) -> None:
    """Note `a.b.c`, `b.c` and `c`."""
    while at < end:
        add(work, prefix, at, end)
        at = _find_dot(work, at, end) + 1


@inline
def _sender_site(work: Work) -> tuple[int, int]:
    """The hash and size of the site of From's last address, as a display name may hold another."""
    at, end = work.sender[0], work.sender[1]
    host = end
    while at < end:
        at = _find_at_sign(work, at, end) + 1
        if at < end and _find_host_end(work, at, at + 1) > at:
            host = at
    if host == end or work.text_end + _LINK_BYTES >= TEXT_END:
        return 0, 0
    end = _write_host(work, host, end, False)
    start = site(work, work.text_end, end)[0]
    return hash_text(work, start, end), end - start
