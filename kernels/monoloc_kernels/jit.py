"""The numba decorators and compile options of all kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# All fastmath flags except `ninf` and `nnan`: log probabilities can be infinite.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Loads machine code without importing the compiler's registries, and through them SciPy.

    They are a quarter of the daemon's start time and memory. A compilation imports them itself,
    and so does a kernel that uses an array reduction such as `sum`: write the loop instead.
    """

    def load_overload(self, signature: object, target_context: object) -> object:
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)


def kernel(function: Function) -> Function:
    """JIT-compile on first call: single-threaded, without the GIL, cached on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no cache directory: a read-only install without a home directory
        if hasattr(FunctionCache, "_load_overload"):  # private to numba
            dispatcher._cache = _KernelCache(function)
        else:
            dispatcher.enable_caching()
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Inline a helper into each calling kernel, so that the enclosing loops vectorise."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))
