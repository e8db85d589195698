"""A primitive that decodes many base64 digits at once, in portable LLVM like those of memory.py."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from hamstream.native.memory import _BYTE, _INT, _WORD, _Code, _primitive

# Each run of digits, in the order of ASCII: its first byte, and the value of that.
_RUNS = [*zip(b"+/0Aa", (62, 63, 52, 0, 26), strict=True)]


def make_unbase64(size: int) -> Callable[..., int]:
    """Make `unbase64(to, at)`, which decodes `size` digits, a multiple of 16, and returns 1.

    If any byte is no digit, it writes nothing and returns 0. The two places may overlap. It may
    write as many bytes as it reads, and those past its result are spoiled.
    """
    digits = ir.VectorType(_BYTE, size)
    pairs, groups = ir.VectorType(ir.IntType(16), size // 2), ir.VectorType(_INT, size // 4)
    # A CPU shuffles quickly only within a lane, so each lane is stored by itself.
    lane = 16
    order = [group + byte for group in range(0, lane, 4) for byte in (2, 1, 0)]
    order += [0] * (lane - len(order))

    def unbase64(code: _Code, to: Any, at: Any) -> Any:
        b, block = code.ir, code.load(at, digits, size)
        letters = code.between(b.or_(block, digits(0x20)), *b"az")
        others = b.or_(code.between(block, *b"/9"), code.between(block, *b"++"))
        found = b.bitcast(b.or_(letters, others), ir.IntType(size))
        are_digits = b.icmp_unsigned("==", found, found.type(-1))
        with b.if_then(are_digits, likely=True):
            offsets = digits(_RUNS[0][1] - _RUNS[0][0])
            for first, value in _RUNS[1:]:
                is_reached = b.icmp_signed(">", block, digits(first - 1))
                offsets = b.select(is_reached, digits(value - first), offsets)
            two = b.bitcast(b.add(block, offsets), pairs)
            two = b.or_(b.lshr(b.shl(two, pairs(8)), pairs(2)), b.lshr(two, pairs(8)))  # 12 bits
            four = b.bitcast(two, groups)
            triples = b.bitcast(b.or_(b.shl(four, groups(12)), b.lshr(four, groups(16))), digits)
            for first in range(0, size, lane):
                places = ir.VectorType(_INT, lane)([first + place for place in order])
                decoded = b.shuffle_vector(triples, triples, places)
                code.store(b.add(to, _WORD(3 * first // 4)), decoded, lane)
        return b.zext(are_digits, _WORD)

    return _primitive(unbase64)
