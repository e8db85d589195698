"""Python's collector and the C allocator, as they suit a process that works in large batches."""

import ctypes
import gc

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h
_REUSED_BLOCK_BYTES = 16 << 20
_KEPT_FREE_BYTES = 96 << 20  # a fetch, with the copies of it that scoring makes

_NEW_BYTEARRAY = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t)
_new_bytearray = _NEW_BYTEARRAY(("PyByteArray_FromStringAndSize", ctypes.pythonapi))


def uncleared_buffer(size: int) -> bytearray:
    """Quicker than `bytearray(size)`. It holds old data, so the caller must fill all of it."""
    buffer: bytearray = _new_bytearray(None, size)
    return buffer


def tune_memory() -> None:
    """The collector will not look at what exists now, so call it again once all is imported."""
    gc.freeze()
    gc.set_threshold(50_000)  # a batch's objects die with it, and form no cycles
    # Else each fetch's buffers come fresh from the kernel, which clears them page by page.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _REUSED_BLOCK_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_FREE_BYTES)
