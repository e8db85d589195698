"""Takes the tags of filters and gateways out of a subject: `[SPAM]`, `EXT:`, `***SPAM(5.2)***`.

A subject may start with labels: groups in brackets or between marks, and words before a colon or a
dash. A label is a tag if all its words are listed here. Other labels, such as `Re:` and a list's
name, stay. A tag in square brackets may also end the subject.
"""

import numpy as np

from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.lookup import make_vocabulary
from hamstream.mail.tokens.text import SPACE, plain_text
from hamstream.mail.tokens.work import DECODED, hash_text
from hamstream.native.jit import inline, subroutine, table
from hamstream.native.memory import low_bytes, make_find, move, packed, peek, peek8, poke

_MAX_LABELS = 16
_MAX_LABEL_BYTES = 80

# A tag needs a _SURE word. Between brackets or marks, a _WARNING will do too.
_FILLER, _WARNING, _SURE = 1, 2, 4
_word_kind = make_vocabulary(
    {
        _SURE: "spam junk ext external extern externe externer externo externa esterno esterna "
        "externt ekstern eksternt ulkoinen zewnętrzny zewnętrzna externí külső harici spamverdacht "
        "pourriel indésirable indesiderata deseado skräppost roskaposti спам внешнее внешний "
        "внешняя 垃圾 外部 迷惑 스팸 외부",
        _WARNING: "phish phishing virus infected malware bulk graymail greymail marketing caution "
        "warning suspicious suspect suspected unverified untrusted unscanned unchecked disarmed "
        "spoof spoofed outside blacklisted blocklisted quarantined fraud scam achtung vorsicht "
        "verdacht attention meiwaku massmail pmx unscannable spamu spamverdächtig suspeito "
        "sospechoso sospetto indesejado",
        _FILLER: "possible possibly probable probably potential likely maybe may be is as not this "
        "detected high medium low score level hits tag tagged alert e mail email mails message "
        "sender source origin from use with content certain definitely mass of organization "
        "scanned encrypted attachment extraction failed found suspicion podejrzenie de von "
        "möglicher mögliche vermutlich nachricht absender courriel courrier expéditeur posible "
        "correo no mensaje remitente possível provável mensagem possibile probabile posta "
        "messaggio mogelijk mogelijke bericht afzender wiadomość возможно вероятно письмо почта "
        "отправитель 疑似 似垃 圾邮 邮件 圾郵 郵件 部邮 部郵 惑メ 部メ メー ール 스팸메일 외부메일",
    },
    1 << 10,
)
_CLOSERS = dict(zip(b"[{(<*+#!=-_", b"]})>*+#!=-_", strict=True))
_closer = table(lambda: np.array([_CLOSERS.get(byte, 0) for byte in range(256)], np.uint8))
_WIDE_BYTES = 3
_WIDE_OPEN, _WIDE_CLOSE = packed("【".encode()), packed("】".encode())

_find_colon = make_find(rb":")
_find_wide_colon = make_find(rb"\xef", rb"\xbc", rb"\x9a")
_find_dash = make_find(rb" ", rb"[-|]", rb"[\0- ]")
_find_letter = make_find(rb"[a-z\x80-\xff]")
_find_other = make_find(rb"[^a-z\x80-\xff]")


@subroutine
def without_tags(work: Work, at: int, end: int) -> tuple[int, int]:
    """Where the subject without its tags starts and ends."""
    if peek(work, end - 1) == ord("]"):
        last = end - 1
        while last > max(at, end - _MAX_LABEL_BYTES) and peek(work, last) != ord("["):
            last -= 1
        if peek(work, last) == ord("[") and _is_tag(work, last, end, _SURE):
            end = last
    out = DECODED
    for _ in range(_MAX_LABELS):
        stop, needed = _label(work, at, min(end, at + _MAX_LABEL_BYTES))
        if stop == at:
            break
        is_tag = _is_tag(work, at, stop, needed)
        while stop < end and (peek(work, stop) <= SPACE or (is_tag and _is_joint(work, stop, end))):
            stop += 1
        if not is_tag:
            out = move(work, out, at, stop)
        at = stop
    out = move(work, out, at, end)
    while out > DECODED and peek(work, out - 1) <= SPACE:
        out -= 1
    poke(work, out, 0)  # a zero byte ends the last character
    return DECODED, out


@inline
def _is_joint(work: Work, at: int, end: int) -> bool:
    """As in `[SPAM]: hello` and `[SPAM] - hello`."""
    return peek(work, at) in (ord(":"), ord("-")) and (at + 1 == end or peek(work, at + 1) == SPACE)


@inline
def _label(work: Work, at: int, end: int) -> tuple[int, int]:
    """Where the label here ends, or `at`, and the kinds of word of which it needs one."""
    if low_bytes(peek8(work, at), _WIDE_BYTES) == _WIDE_OPEN:
        for stop in range(at, end - _WIDE_BYTES + 1):
            if low_bytes(peek8(work, stop), _WIDE_BYTES) == _WIDE_CLOSE:
                return stop + _WIDE_BYTES, _SURE | _WARNING
    opener = peek(work, at)
    closer = _closer(opener)
    if not closer:
        colon, dash = _find_colon(work, at, end) + 1, _find_dash(work, at, end) + len(" -")
        stop = min(colon, dash, _find_wide_colon(work, at, end) + _WIDE_BYTES)
        return (stop if stop <= end else at), _SURE
    stop = at
    while stop < end and peek(work, stop) == opener:
        stop += 1
    marks = stop - at
    while stop < end and peek(work, stop) != closer:
        stop += 1
    if stop == end:
        return at, 0
    end = min(end, stop + marks)
    while stop < end and peek(work, stop) == closer:
        stop += 1
    return stop, _SURE if opener == ord("(") else _SURE | _WARNING


@subroutine
def _is_tag(work: Work, at: int, end: int, needed: int) -> bool:
    before = work.text_end, work.traits, work.twin_at
    at = plain_text(work, at, end, 4 * _MAX_LABEL_BYTES)
    end, kinds, kind = work.text_end, 0, _FILLER
    at = _find_letter(work, at, end)
    while at < end and kind:
        stop = _find_other(work, at, end)
        kind = _word_kind(hash_text(work, at, stop))
        kinds |= kind
        at = _find_letter(work, stop, end)
    work.text_end, work.traits, work.twin_at = before
    work.run_end = 0
    return kind != 0 and kinds & needed != 0
