"""Lets a kernel read Python's bytes and memoryviews where they lie."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from hamstream.native.memory import _INT, _POINTER, _WORD, _Code, _primitive


@_primitive
def locate(code: _Code, buffers: Any, count: Any, spans: Any) -> None:
    """Write each buffer's start and end, as two int64, from the address `spans` on.

    `buffers` is the id of a tuple of `count` items. The spans hold while the tuple lives, unless
    an item is resized. An item that is not contiguous bytes raises Python's own error.
    """
    b, python = code.ir, code.context.get_python_api(code.ir)
    view, contiguous = python.alloca_buffer(), _INT(0)
    pointer = b.bitcast(view, _POINTER)
    lock = python.gil_ensure()
    with cgutils.for_range(b, count) as loop:
        item = code.libc("PyTuple_GetItem", _POINTER, b.inttoptr(buffers, _POINTER), loop.index)
        failed = code.libc("PyObject_GetBuffer", _INT, item, pointer, contiguous)
        with b.if_then(cgutils.is_not_null(b, failed)):
            python.gil_release(lock)
            code.context.call_conv.return_exc(b)
        fields = b.bitcast(view, _WORD.as_pointer())  # Py_buffer starts with buf, obj and len
        start, size = (b.load(b.gep(fields, [_INT(i)])) for i in (0, 2))
        span = b.inttoptr(b.add(spans, b.mul(loop.index, _WORD(16))), _WORD.as_pointer())
        b.store(start, span)
        b.store(b.add(start, size), b.gep(span, [_INT(1)]))
        code.libc("PyBuffer_Release", ir.VoidType(), pointer)
    python.gil_release(lock)
