"""The rules of a part's `style` elements, and which of them apply to an element.

A name is a tag, a class, an id or `*`. A rule is filed in `work.buckets` under the last name of its
selector. Each other name in a selector gets a mark, which is one bit. The rule applies if the
element has the marks in `own`, and its ancestors those in `above`.

Some rules may or may not apply: those for some screens only, or with a selector that is not worked
out here. They can show text, but not hide it.
"""

from hamstream.mail.tokens import styles, tags, values
from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.lookup import make_vocabulary
from hamstream.mail.tokens.tags import skip_spaces
from hamstream.mail.tokens.text import SPACE
from hamstream.mail.tokens.values import ONE, find_word_end
from hamstream.mail.tokens.work import (
    DECODED,
    MAX_ELEMENT_NAMES,
    MAX_RULES,
    PROPERTIES,
    RULE_BUCKETS,
    hash_text,
)
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import make_find, packed, peek, peek_lower

NEVER, MAYBE, ALWAYS = range(3)

_MAX_MARKS = 63
_MARKS = (1 << _MAX_MARKS) - 1
_MAX_NESTING = 30  # of at-rules; two bits each
_NARROWEST, _WIDEST = 320 * ONE, 1920 * ONE  # screens, in pixels
_ANY = 1  # the name `*`
_DOT, _HASH, _COLON, _OPEN, _CLOSE = b".#:{}"
_ID_RANK, _CLASS_RANK, _TAG_RANK, _MOST_SPECIFIC = 1 << 25, 1 << 20, 1 << 16, (1 << 29) - (1 << 16)
_HTML_COMMENT, _HTML_COMMENT_END = packed(b"<!--"), packed(b"-->")

_MEDIA, _GROUP, _SCREEN, _NOT, _MIN_WIDTH, _MAX_WIDTH, _PASSING, _LINK = range(1, 9)
_word = make_vocabulary(
    {
        _MEDIA: "media",
        _GROUP: "supports layer container scope",
        _SCREEN: "all screen only and",
        _NOT: "not",
        _MIN_WIDTH: "min-width min-device-width",
        _MAX_WIDTH: "max-width max-device-width",
        _PASSING: "hover focus active visited target before after first-letter first-line marker "
        "selection placeholder",
        _LINK: "link",
    },
    1 << 7,
)

_find_style = make_find(
    rb"<", rb"[\0-\xff]", rb"[\0-\xff]", rb"y"
)  # two tests are quicker than four
_find_brace = make_find(rb"[{}]")
_find_rule_part = make_find(rb"[{};]")
_find_comma = make_find(rb"[,(\[]")
_find_bracket_end = make_find(rb"[)\]]")
_find_name_end = make_find(rb"[^0-9a-z_\-\x80-\xff]", is_near=True)
_find_space = make_find(rb"[\0- ]", is_near=True)


@subroutine
def read_sheets(work: Work, at: int, end: int) -> None:
    """A sheet also styles the text before it, so all are read first. One in a comment is none."""
    work.rule_count = work.mark_count = 0
    ahead = _find_style(work, at, end)
    while ahead < end:
        at = tags.find_open(work, at, end)
        if tags.is_letter(work, at + 1):
            name_end = tags.find_name_end(work, at + 1, end)
            tag = hash_text(work, at + 1, name_end)
            kind, at = tags.kind_of(tag), tags.read_attributes(work, name_end, end) + 1
            stop = tags.raw_end(work, tag, at, end) if kind & tags.RAW else end
            if stop < end and kind & tags.STYLE_SHEET:
                media, media_end = tags.value(work, tags.MEDIA)
                applies = _media(work, media, media_end) if tags.has(work, tags.MEDIA) else ALWAYS
                _read_sheet(work, styles.simplify(work, at, stop), applies)
            at = stop if stop < end else at
        else:
            at = max(at + 1, tags.after_other_markup(work, at, end))
        if at > ahead:
            ahead = _find_style(work, at, end)


@inline
def _read_sheet(work: Work, end: int, applies: int) -> None:
    """`applies` is a stack with two bits for each open at-rule."""
    at, depth = DECODED, 0
    while at < end and work.steps_left > 0:
        at = skip_spaces(work, at, end)
        if peek_lower(work, at, 4) == _HTML_COMMENT or peek_lower(work, at, 3) == _HTML_COMMENT_END:
            at += 3 + (peek(work, at) == ord("<"))
            continue
        is_at_rule = peek(work, at) == ord("@")
        stop = _find_rule_part(work, at, end) if is_at_rule else _find_brace(work, at, end)
        if stop == end or peek(work, stop) != _OPEN:
            if depth and peek(work, stop) == _CLOSE:
                applies, depth = applies >> 2, depth - 1
            at = stop + 1
            continue
        name_end = _find_name_end(work, at + 1, stop)
        word = _word(hash_text(work, at + 1, name_end)) if is_at_rule else 0
        if word in (_MEDIA, _GROUP) and depth < _MAX_NESTING:
            inner = _media(work, name_end, stop) if word == _MEDIA else MAYBE
            applies, depth, at = applies << 2 | min(applies & 3, inner), depth + 1, stop + 1
            continue
        close = _block_end(work, stop, end)
        if not is_at_rule and applies & 3 != NEVER:
            _read_rule(work, at, stop, close, applies & 3)
        at = close + 1


@inline
def _block_end(work: Work, at: int, end: int) -> int:
    depth = 1
    while depth and at < end:
        at = _find_brace(work, at + 1, end)
        depth += 1 if peek(work, at) == _OPEN else -1
    return at


@subroutine
def _media(work: Work, at: int, end: int) -> int:
    """Whether a list of media queries holds on the screens that people read mail on."""
    best, holds, is_negated = NEVER, ALWAYS, False
    while True:
        at = skip_spaces(work, at, end)
        if at >= end or peek(work, at) == ord(","):
            best = max(best, ALWAYS - holds if is_negated else holds)
            if at >= end:
                return best
            at, holds, is_negated = at + 1, ALWAYS, False
        elif peek(work, at) == ord("("):
            close = _find_bracket_end(work, at, end)
            holds, at = min(holds, _feature(work, at + 1, close)), close + 1
        else:
            stop = _find_name_end(work, at + 1, end)
            word = _word(hash_text(work, at, stop))
            is_negated |= word == _NOT
            holds, at = holds if word in (_SCREEN, _NOT) else NEVER, stop


@inline
def _feature(work: Work, at: int, end: int) -> int:
    at = skip_spaces(work, at, end)
    stop = find_word_end(work, at, end)
    word = _word(hash_text(work, at, stop))
    stop = skip_spaces(work, skip_spaces(work, stop, end) + 1, end)
    width, unit = values.length(work, stop, end)
    if word not in (_MIN_WIDTH, _MAX_WIDTH) or unit == values.INVALID:
        return MAYBE
    width = width * values.USUAL_SIZE // ONE if unit else width
    if word == _MIN_WIDTH:
        return (width <= _NARROWEST) + (width <= _WIDEST)
    return (width >= _NARROWEST) + (width >= _WIDEST)


@subroutine
def _read_rule(work: Work, at: int, brace: int, close: int, applies: int) -> None:
    styles.clear(work)
    styles.read_declarations(work, brace + 1, close, styles.ATTRIBUTE_RANK + 1 + work.rule_count)
    is_relevant = styles.has_declared(work)
    while is_relevant and at < brace and work.steps_left > 0:
        stop = _find_comma(work, at, brace)
        while stop < brace and peek(work, stop) != ord(","):
            stop = _find_comma(work, _find_bracket_end(work, stop, brace), brace)
        _read_selector(work, skip_spaces(work, at, stop), stop, applies)
        at = stop + 1


@inline
def _read_selector(work: Work, at: int, end: int, applies: int) -> None:
    """File the rule in `work.declared` under this selector. `>` is read as a space."""
    name = own = above = rank = 0
    is_exact, applies = True, applies if at < end else NEVER
    while at < end and applies != NEVER:
        byte, stop = peek(work, at), _find_name_end(work, at + 1, end)
        if byte <= SPACE or byte in (ord(">"), ord("+"), ord("~")):
            at = skip_spaces(work, at, end)
            if at < end:
                byte = peek(work, at)
                if byte in (ord("+"), ord("~")):
                    is_exact = False
                else:
                    above |= own | _mark(work, name)
                name = own = 0
                at = skip_spaces(work, at + (byte in (ord(">"), ord("+"), ord("~"))), end)
            continue
        if byte in (ord("["), ord("(")):
            is_exact, stop, rank = False, _find_bracket_end(work, at, end) + 1, rank + _CLASS_RANK
        elif byte == _COLON:
            word = _word(hash_text(work, at + 1, stop))
            applies = NEVER if word == _PASSING or stop == at + 1 else applies
            is_exact, rank = is_exact and word == _LINK, rank + _CLASS_RANK
        elif byte not in (ord("*"), ord(")"), ord("]")):
            own |= _mark(work, name)
            sign = byte if byte in (_DOT, _HASH) else 0
            name = hash_text(work, at + (sign != 0), stop) + sign
            rank += _ID_RANK if sign == _HASH else _CLASS_RANK if sign else _TAG_RANK
        at = stop
    if applies != NEVER:
        is_sure = applies == ALWAYS and is_exact and (own | above) >= 0
        rule = work.rules[_file(work, name or _ANY)]
        rule.own, rule.above = own & _MARKS, above & _MARKS
        for each in range(PROPERTIES):
            entry = work.declared[each] if is_sure else _showing(work, each)
            rule.declared[each] = entry + (min(rank, _MOST_SPECIFIC) << 32) if entry else 0


@inline
def _showing(work: Work, name: int) -> int:
    """What is left of a declaration that may not apply."""
    entry: int = work.declared[name]
    value = styles.declared(work, name, 0)
    if entry and name in (styles.COLOR, styles.BACKGROUND):
        return entry - value + values.UNKNOWN if value <= values.UNKNOWN else 0
    if name == styles.FONT_SIZE:
        return entry if styles.TINY_SIZE < value < values.RELATIVE else 0
    return entry if value == (styles.SHOWS if name == styles.IMAGE else 0) else 0


@subroutine
def _file(work: Work, name: int) -> int:
    """The index of a new, empty rule for this name. Index 0 ends a bucket's list."""
    if work.rule_count == 0:
        for bucket in range(RULE_BUCKETS):
            work.buckets[bucket] = 0
    if work.rule_count + 1 == MAX_RULES:
        work.steps_left = 0
        return 0
    work.rule_count += 1
    index: int = work.rule_count
    rule, bucket = work.rules[index], name & (RULE_BUCKETS - 1)
    rule.name, rule.next, rule.mark = name, work.buckets[bucket], 0
    work.buckets[bucket] = index
    return index


@subroutine
def _mark(work: Work, name: int) -> int:
    """The name's mark, which is kept as a rule. It is the sign bit when none is left."""
    if not name:
        return 0
    index = work.buckets[name & (RULE_BUCKETS - 1)] if work.rule_count else 0
    while index and work.steps_left > 0:
        rule = work.rules[index]
        if rule.name == name and rule.mark:
            return int(rule.mark)
        index = rule.next
        work.steps_left -= 1
    mark = 1 << int(work.mark_count)
    if work.mark_count < _MAX_MARKS:
        work.rules[_file(work, name)].mark = mark
        work.mark_count += 1
    return mark


@subroutine
def apply_rules(work: Work, tag: int, above: int) -> int:
    """Declare what the rules say of the latest tag, and return its marks."""
    count, own = _list_names(work, tag), 0
    for is_second_pass in range(work.mark_count == 0, 2):  # the first collects the marks
        for place in range(count):
            name = work.element_names[place]
            index = work.buckets[name & (RULE_BUCKETS - 1)]
            while index and work.steps_left > 0:
                rule = work.rules[index]
                if rule.name == name and rule.mark:
                    own |= rule.mark
                elif (
                    rule.name == name
                    and is_second_pass
                    and not rule.own & ~own | rule.above & ~above
                ):
                    for each in range(PROPERTIES):
                        work.declared[each] = max(work.declared[each], rule.declared[each])
                index = rule.next
                work.steps_left -= 1
    return own


@inline
def _list_names(work: Work, tag: int) -> int:
    names, count = work.element_names, 2
    names[0], names[1] = _ANY, tag
    if tags.has(work, tags.ID):
        at, end = tags.value(work, tags.ID)
        names[count] = hash_text(work, at, end) + _HASH
        count += 1
    at, end = tags.value(work, tags.CLASS) if tags.has(work, tags.CLASS) else (0, 0)
    while at < end and count < MAX_ELEMENT_NAMES:
        stop = _find_space(work, at, end)
        names[count] = hash_text(work, at, stop) + _DOT
        count, at = count + 1, skip_spaces(work, stop, end)
    return count
