"""Primitives that numba lacks, written in portable LLVM: bytes, blocks of bytes, and bits.

A position is an address. In a call that starts with a record, as `peek(work, at)` does, it is an
offset in that record's `bytes` field. A span is (start, end), with the end excluded.

Positions are plain integers, so an access costs no reference count and no index check. With
NUMBA_BOUNDSCHECK=1 an offset must lie in its record, and an address in one of the windows that
`allow` has named; any other access raises IndexError.
"""

import functools
import re
from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hamstream.native.jit import inline

WINDOWS = 5
BLOCK_BYTES = 64  # one for each bit of a mask
_BYTE, _INT, _WORD, _DOUBLE_WORD = map(ir.IntType, (8, 32, 64, 128))
_POINTER, _BLOCK = _BYTE.as_pointer(), ir.VectorType(_BYTE, BLOCK_BYTES)


class _Code:
    """Emits the instructions of one call to a primitive."""

    def __init__(self, context: Any, builder: Any, record: Any = None, layout: Any = None) -> None:
        self.context, self.ir, self.record, self.layout = context, builder, record, layout

    def window(self, index: Any) -> list[Any]:
        """Where a window's start and end are stored."""
        table = self.ir.module.globals.get("allowed_windows")
        if table is None:
            shape = ir.ArrayType(ir.ArrayType(_WORD, 2), WINDOWS)
            table = ir.GlobalVariable(self.ir.module, shape, "allowed_windows")
            table.linkage, table.initializer = "linkonce_odr", shape(None)
        return [self.ir.gep(table, [_INT(0), index, _INT(i)]) for i in (0, 1)]

    def pointer(self, start: Any, size: Any, kind: Any = _BYTE) -> Any:
        b = self.ir
        if numba.config.BOUNDSCHECK:
            windows = (
                [[_WORD(0), _WORD(self.layout.typeof("bytes").nitems)]]
                if self.record
                else [[*map(b.load, self.window(_WORD(index)))] for index in range(WINDOWS)]
            )
            inside = cgutils.false_bit
            for low, high in windows:
                fits = b.icmp_signed("<=", b.add(start, size), high)
                inside = b.or_(inside, b.and_(b.icmp_signed(">=", start, low), fits))
            with b.if_then(b.not_(b.and_(inside, b.icmp_signed(">=", size, _WORD(0))))):
                self.context.call_conv.return_user_exc(b, IndexError, ("address out of bounds",))
        if not self.record:
            return b.inttoptr(start, kind.as_pointer())
        offset = b.add(start, _WORD(self.layout.offset("bytes")))
        return cgutils.pointer_add(b, self.record, offset, kind.as_pointer())

    def load(self, at: Any, kind: Any, size: int) -> Any:
        return self.ir.load(self.pointer(at, _WORD(size), kind), align=1)

    def store(self, at: Any, value: Any, size: int) -> None:
        self.ir.store(value, self.pointer(at, _WORD(size), value.type), align=1)

    def between(self, vector: Any, low: int, high: int) -> Any:
        above = self.ir.sub(vector, vector.type(low))
        return self.ir.icmp_unsigned("<=", above, vector.type(high - low))

    def libc(self, name: str, returns: Any, *args: Any) -> Any:
        shape = ir.FunctionType(returns, [arg.type for arg in args])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, shape, name), args)


def _primitive(emit: Callable[..., Any]) -> Callable[..., int]:
    """Turn `emit(code, *values)` into a function for kernels, from int64 values to an int64."""

    def typer(_context: Any, *given: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = [*zip(cgutils.unpack_tuple(builder, args[0]), signature.args[0], strict=True)]
            record = values.pop(0) if isinstance(values[0][1], types.Record) else ()
            words = [context.cast(builder, value, kind, types.int64) for value, kind in values]
            return emit(_Code(context, builder, *record), *words) or _WORD(0)

        return types.int64(types.StarArgTuple.from_types(given)), generate

    typer.__name__ = emit.__name__
    return cast(Callable[..., int], intrinsic(typer))


@_primitive
def allow(code: _Code, index: Any, start: Any, end: Any) -> None:
    """Name a span of addresses as one of the windows that bounds checks accept."""
    if numba.config.BOUNDSCHECK:
        for value, place in zip((start, end), code.window(index), strict=True):
            code.ir.store(value, place)


@_primitive
def signed(code: _Code, address: Any) -> Any:
    """An array's unsigned address as a position. numba would add the two kinds as floats."""
    return address


@_primitive
def peek(code: _Code, at: Any) -> Any:
    return code.ir.zext(code.load(at, _BYTE, 1), _WORD)


@_primitive
def peek8(code: _Code, at: Any) -> Any:
    """Eight bytes as a little-endian integer."""
    return code.load(at, _WORD, 8)


def _lower(code: _Code, at: Any, size: int) -> Any:
    value = code.load(at, ir.VectorType(_BYTE, size), size)
    upper = code.between(value, ord("A"), ord("Z"))
    return code.ir.or_(value, code.ir.select(upper, value.type(0x20), value.type(0)))


@_primitive
def peek8_lower(code: _Code, at: Any) -> Any:
    """Eight bytes with ASCII letters in lower case."""
    return code.ir.bitcast(_lower(code, at, 8), _WORD)


@_primitive
def peek16_lower(code: _Code, at: Any, half: Any) -> Any:
    """Half 0 or 1 of sixteen such bytes. Reading both halves costs little more than one."""
    halves = code.ir.bitcast(_lower(code, at, 16), ir.VectorType(_WORD, 2))
    return code.ir.extract_element(halves, half)


@inline
def peek_lower(record: Any, at: int, size: int) -> int:
    """Up to eight bytes with ASCII letters in lower case, to compare with `packed` text."""
    return low_bytes(peek8_lower(record, at), size)


def packed(text: bytes) -> int:
    return int.from_bytes(text, "little", signed=len(text) == 8)


@_primitive
def poke(code: _Code, at: Any, value: Any) -> None:
    code.store(at, code.ir.trunc(value, _BYTE), 1)


@_primitive
def poke4(code: _Code, at: Any, value: Any) -> None:
    code.store(at, code.ir.trunc(value, _INT), 4)


@_primitive
def poke8(code: _Code, at: Any, value: Any) -> None:
    code.store(at, value, 8)


@_primitive
def copy_block(code: _Code, to: Any, at: Any) -> None:
    code.store(to, code.load(at, _BLOCK, BLOCK_BYTES), BLOCK_BYTES)


@_primitive
def move(code: _Code, to: Any, start: Any, end: Any) -> Any:
    """Copy a span, which may overlap its copy. Returns the copy's end."""
    size = code.ir.sub(end, start)
    code.libc("memmove", _POINTER, code.pointer(to, size), code.pointer(start, size), size)
    return code.ir.add(to, size)


@_primitive
def differ(code: _Code, one: Any, other: Any, size: Any) -> Any:
    order = code.libc("memcmp", _INT, code.pointer(one, size), code.pointer(other, size), size)
    return code.ir.sext(order, _WORD)


@_primitive
def prefetch(code: _Code, address: Any) -> None:
    """Start to load the cache line of any address, valid or not."""
    for_reading, keep_near, as_data = _INT(0), _INT(3), _INT(1)
    pointer = code.ir.inttoptr(address, _POINTER)
    code.libc("llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, keep_near, as_data)


@_primitive
def match_byte(code: _Code, at: Any, byte: Any) -> Any:
    """A bit for each of BLOCK_BYTES positions, which is set if this byte is there."""
    b = code.ir
    first = b.insert_element(_BLOCK(None), b.trunc(byte, _BYTE), _INT(0))
    wanted = b.shuffle_vector(first, first, ir.VectorType(_INT, BLOCK_BYTES)(None))
    return b.bitcast(b.icmp_unsigned("==", code.load(at, _BLOCK, BLOCK_BYTES), wanted), _WORD)


def make_match(*classes: bytes, size: int = BLOCK_BYTES) -> Callable[..., int]:
    """Make `match(at)`, which tests `size` positions at once and gives a bit for each.

    A position matches if its bytes are in these regex classes, one byte each, in any letter case.
    """

    def match(code: _Code, at: Any) -> Any:
        b, masks = code.ir, []
        for offset, pattern in enumerate(classes):
            block = code.load(b.add(at, _WORD(offset)), ir.VectorType(_BYTE, size), size)
            tests = [code.between(block, first, last) for first, last in _ranges(pattern)]
            masks.append(functools.reduce(b.or_, tests))
        return b.zext(b.bitcast(functools.reduce(b.and_, masks), ir.IntType(size)), _WORD)

    return _primitive(match)


@functools.cache
def _ranges(pattern: bytes) -> list[tuple[int, int]]:
    """The first and last byte of each run in a regex class. A run may wrap from 255 to 0."""
    has = [bool(re.match(pattern, bytes([byte]), re.IGNORECASE)) for byte in range(256)]
    firsts = [byte for byte in range(256) if has[byte] and not has[byte - 1]]
    return [(first, (has + has).index(False, first) - 1) for first in firsts] or [(0, 255)]


@functools.cache
def make_find(*classes: bytes, is_near: bool = False) -> Callable[[Any, int, int], int]:
    """Make `find(record, at, end)`: the first position that matches these classes, else `end`.

    It reads whole blocks, so the record needs two blocks of slack after `end`. For what usually
    `is_near`, such as the end of a name, half a block at a time is quicker.
    """
    size = BLOCK_BYTES // 2 if is_near else BLOCK_BYTES
    match = make_match(*classes, size=size)

    def find(record: Any, at: int, end: int) -> int:
        while at < end:
            mask = match(record, at)
            if mask:
                return min(at + lowest_bit(mask), end)
            at += size
        return end

    find.__qualname__ = f"find_{size}_{b'_'.join(classes).hex()}"  # numba names code after it
    return inline(find)


def _make_word_test(whole: bool) -> Callable[[int, int, str], bool]:
    def typer(_context: Any, start: Any, end: Any, word: Any) -> Any:
        if not isinstance(word, types.StringLiteral):
            return None
        text = word.literal_value.encode("latin-1")
        case_bits = bytes(0x20 * bytes([byte]).islower() for byte in text)

        def generate(context: Any, b: Any, _signature: Any, args: Any) -> Any:
            number = ir.IntType(8 * len(text))
            wanted, mask = (number(int.from_bytes(x, "little")) for x in (text, case_bits))
            answer = cgutils.alloca_once_value(b, cgutils.false_bit)
            size = b.sub(args[1], args[0])
            with b.if_then(b.icmp_signed("==" if whole else ">=", size, _WORD(len(text)))):
                found = b.or_(_Code(context, b).load(args[0], number, len(text)), mask)
                b.store(b.icmp_unsigned("==", found, wanted), answer)
            return b.load(answer)

        return types.boolean(types.int64, types.int64, word), generate

    return cast(Callable[[int, int, str], bool], intrinsic(prefer_literal=True)(typer))


# Whether a span starts with, or is, a constant word. Its small letters match either case.
starts = _make_word_test(whole=False)
equals = _make_word_test(whole=True)


@_primitive
def call_python(code: _Code, function: Any, to: Any, x: Any, y: Any, start: Any, end: Any) -> Any:
    """Write the bytes `function(x, y, the span as bytes)` at `to`, and return their end.

    `function` is the id of a live Python function. What it raises, a KeyboardInterrupt for one,
    passes up through the kernels.
    """
    b, python = code.ir, code.context.get_python_api(code.ir)
    size, form = b.sub(end, start), code.context.insert_const_string(b.module, "nny#")
    args = [b.inttoptr(function, python.pyobj), form, x, y, code.pointer(start, size), size]
    lock = python.gil_ensure()
    shape = ir.FunctionType(python.pyobj, [python.pyobj, _POINTER], var_arg=True)
    call = cgutils.get_or_insert_function(b.module, shape, "_PyObject_CallFunction_SizeT")
    result = b.call(call, args)
    with b.if_then(cgutils.is_null(b, result)):
        python.gil_release(lock)
        code.context.call_conv.return_exc(b)
    size = code.libc("PyBytes_Size", _WORD, result)
    code.libc("memmove", _POINTER, code.pointer(to, size), python.bytes_as_string(result), size)
    python.decref(result)
    python.gil_release(lock)
    return b.add(to, size)


@_primitive
def unlikely(code: _Code, condition: Any) -> Any:
    """The condition itself. The compiler keeps its registers for the path on which it is false."""
    return code.libc("llvm.expect.i64", _WORD, condition, _WORD(0))


@_primitive
def lowest_bit(code: _Code, mask: Any) -> Any:
    """The position of the lowest set bit, or 64."""
    return code.ir.cttz(mask, cgutils.false_bit)


@_primitive
def without_lowest_bit(code: _Code, mask: Any) -> Any:
    return code.ir.and_(mask, code.ir.sub(mask, _WORD(1)))


@_primitive
def low_bits(code: _Code, mask: Any, count: Any) -> Any:
    """The lowest `count` bits of a mask: all from 64. The count must not be negative."""
    part = code.ir.and_(mask, code.ir.not_(code.ir.shl(_WORD(-1), count)))
    return code.ir.select(code.ir.icmp_signed(">=", count, _WORD(64)), mask, part)


@_primitive
def low_bytes(code: _Code, value: Any, count: Any) -> Any:
    """The lowest `count` bytes of a value: none below 1, all from 8."""
    bits = code.ir.shl(count, _WORD(3))
    part = code.ir.and_(value, code.ir.not_(code.ir.shl(_WORD(-1), bits)))
    part = code.ir.select(code.ir.icmp_signed(">=", count, _WORD(8)), value, part)
    return code.ir.select(code.ir.icmp_signed("<", count, _WORD(0)), _WORD(0), part)


@_primitive
def scramble(code: _Code, a: Any, b: Any) -> Any:
    """The mixing function of our hash: the two halves of the 128-bit product, xored."""
    product = code.ir.mul(code.ir.zext(a, _DOUBLE_WORD), code.ir.zext(b, _DOUBLE_WORD))
    return code.ir.trunc(code.ir.xor(product, code.ir.lshr(product, _DOUBLE_WORD(64))), _WORD)
