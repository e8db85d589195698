"""The site that a host belongs to, by the Public Suffix List: `bank.co.uk` for `www.bank.co.uk`.

The list is compiled into the kernels, so a start does not read it. Tokens depend on it, so only
one edition will do: pyproject.toml pins the package, and _DIGEST refuses any other list.
"""

import hashlib
from collections import defaultdict
from importlib import resources

from hamstream.errors import Stop
from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.international import ascii_host
from hamstream.mail.tokens.lookup import make_lookup
from hamstream.mail.tokens.names import text_hash
from hamstream.mail.tokens.work import hash_text
from hamstream.native.jit import subroutine
from hamstream.native.memory import peek

_RELEASE = "publicsuffixlist==1.1.2.20261224"
_DIGEST = "1e517643606d13f3"
_RESERVED = ["example", "invalid", "test"]  # top-level domains that the list leaves out

# What the list says of a name. It ends a longer rule, is a suffix, has a `*.` rule, or a `!` rule.
_LISTED, _SUFFIX, _WILDCARD, _EXCEPTION = 1, 2, 4, 8


def _rules() -> dict[int, int]:
    data = (resources.files("publicsuffixlist") / "public_suffix_list.dat").read_bytes()
    if hashlib.sha256(data).hexdigest()[:16] != _DIGEST:
        raise Stop(
            "the installed Public Suffix List is not the edition that tokens depend on",
            f"run `pip install --force-reinstall {_RELEASE}`",
        )
    lines = [it for it in data.decode().split("\n") if it.strip() and not it.startswith("//")]
    rules: dict[int, int] = defaultdict(int)
    for line in lines + _RESERVED:
        name = ascii_host(False, 0, line.lstrip("*.!").encode()).decode()
        rules[text_hash(name)] |= {"*": _WILDCARD, "!": _EXCEPTION}.get(line[0], _SUFFIX)
        while name := name.partition(".")[2]:
            rules[text_hash(name)] |= _LISTED
    return rules


_rule = make_lookup(_rules, 1 << 15)


@subroutine
def site(work: Work, start: int, end: int) -> tuple[int, bool]:
    """Where the host's site starts, and whether it has one under a top-level domain that exists."""
    at, found, rule = end + 1, start, _WILDCARD
    is_known, after_suffix = False, False
    while at > start:
        is_last = at > end
        at = max(start, at - 1)
        while at > start and peek(work, at - 1) != ord("."):
            at -= 1
        if after_suffix:
            found = at
        if not rule:
            break
        above, rule = rule, _rule(hash_text(work, at, end))
        is_known |= is_last and rule != 0 and at > start
        after_suffix = (rule & _SUFFIX or above & _WILDCARD) != 0 and not rule & _EXCEPTION
        if after_suffix:
            found = start
    return found, is_known
