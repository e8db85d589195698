"""The decorators that compile Python with numba. All use of numba's private parts is in native/.

numba compiles a callee into its caller, but checks only the caller's file for changes. Here a
kernel's cache depends on every file in its own folder and in native/. So a kernel may use anything
of those two folders, and from elsewhere only the constants of stored formats.

A kernel is loaded from the first cache folder that has it, writable or not. One that had to be
compiled is saved in the first folder that can be written.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching, codegen, compiler
from numba.core.runtime import rtsys
from numba.extending import overload, register_jitable
from numba.misc.appdirs import AppDirs
from numpy.typing import NDArray

_CACHE_FAILURES = (OSError, EOFError, pickle.UnpicklingError)
_COMPILING = "compiling kernels, which takes up to a minute; later starts load them from a cache"
_NO_CACHE = "cannot cache kernels, so each start compiles; set NUMBA_CACHE_DIR to a writable folder"


@functools.cache
def _stamp(folder: Path) -> bytes:
    files = sorted(folder.glob("*.py")) + sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


def _cache_folders(source: Path) -> list[Path]:
    """NUMBA_CACHE_DIR if it is set, the package's own __pycache__, and the user's cache folder."""
    subfolder = Locator.get_suitable_cache_subpath(source)
    chosen = [Path(numba.config.CACHE_DIR, subfolder)] if numba.config.CACHE_DIR else []
    per_user = Path(AppDirs("numba", appauthor=False).user_cache_dir, subfolder)
    has_home = per_user.is_absolute()
    return [*chosen, source.parent / "__pycache__", *([per_user] if has_home else [])]


class Locator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """numba needs one to name a kernel's files. `_CacheFiles` chooses their folder."""

    def ensure_cache_path(self) -> None:
        pass


numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{Locator.__name__}"


class _CacheFiles:
    """One kernel's files in every cache folder. It replaces numba's, which knows one folder."""

    def __init__(self, source: Path, name: str) -> None:
        stamp = _stamp(source.parent), numba.config.BOUNDSCHECK, np.__version__
        self._name = name
        self._files = {
            folder: caching.IndexDataCacheFile(folder, name, stamp)
            for folder in _cache_folders(source)
        }

    def load(self, key: object) -> object:
        for files in self._files.values():
            with contextlib.suppress(*_CACHE_FAILURES):
                if (code := files.load(key)) is not None:
                    return code
        _say_once(_COMPILING)
        return None

    def save(self, key: object, code: object) -> None:
        for folder, files in self._files.items():
            with contextlib.suppress(*_CACHE_FAILURES):
                os.makedirs(folder, exist_ok=True)
                # numba writes the index first. If we then die, it must not point to stale code.
                if not files._load_index():
                    for stale in folder.glob(f"{self._name}.*.nbc"):
                        stale.unlink()
                files.save(key, code)
                return
        _say_once(_NO_CACHE)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = Path(function.__code__.co_filename)
        self._cache_file = _CacheFiles(source, self._impl.filename_base)

    def load_overload(self, signature: object, context: object) -> object:
        """numba would first import all that it can compile, which a cached kernel never needs."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


@functools.cache
def _say_once(message: str) -> None:
    """As a warning, which Python shows even if the program has not set up logging."""
    logging.getLogger("hamstream").warning(message)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """A function that Python calls. Without fast-math, it gives the same bits on every CPU."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    if not numba.config.DISABLE_JIT:
        compiled._cache = _Cache(function)
    return cast(F, compiled)


class _UnfinishedCode(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A subroutine's code, which is optimised and made machine code only as part of a kernel.

    numba would do both at each level of calls, each time for all the levels below.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> object:
        return SimpleNamespace(set_env=lambda name, environment: None)  # it is not loaded


class _SubroutineCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _UnfinishedCode(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def subroutine[F: Callable[..., Any]](function: F, forceinline: bool = False) -> F:
    """A function that only kernels call. It cannot allocate, and counts no references.

    It is compiled once. By default numba would compile it again for each constant argument.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    compiled = numba.njit(
        error_model="numpy", forceinline=forceinline, pipeline_class=_SubroutineCompiler, **options
    )(function)
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: template(
        tuple(map(numba.types.unliteral, args)), kws
    )
    return cast(F, compiled)


def inline[F: Callable[..., Any]](function: F) -> F:
    """A subroutine so small and hot that a call would cost more than its work."""
    return subroutine(function, forceinline=True)


def formula[F: Callable[..., Any]](function: F) -> F:
    """Plain arithmetic that both Python and kernels call."""
    return cast(F, register_jitable(_nrt=False, forceinline=True)(function))


def table(build: Callable[[], NDArray[Any]]) -> Callable[[int], int]:
    """Make `look_up(index)` for kernels. `build` runs only when they are compiled, not loaded."""
    build = functools.cache(build)

    def look_up(index: int) -> int:
        raise TypeError("only a kernel can read this table")

    def implement(index):  # type: ignore[no-untyped-def]
        values = build()
        return lambda index: np.int64(values[np.uint64(index)])

    overload(look_up, jit_options={"_nrt": False, "forceinline": True})(implement)
    return look_up
