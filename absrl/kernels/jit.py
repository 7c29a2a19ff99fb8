"""Decorators that compile and cache kernels with numba, and specialization by argument type."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, cast

import numba
import numpy as np
from numba.extending import overload_method, register_jitable

from absrl.kernels.cache import KernelCache
from absrl.worlds.base import Dynamics

# Kernels allocate nothing, so they need no reference counting. Their callees are inlined, because
# passing a tuple of arrays costs more than an environment step.
JIT_OPTIONS = {"_nrt": False, "forceinline": True, "error_model": "numpy"}

DYNAMICS_METHODS = ("reset", "step", "observe", "is_open")

_specializations: dict[Hashable, Callable[..., Any]] = {}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call, and cache the code on disk. It must not allocate."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **JIT_OPTIONS)(function)
    dispatcher._cache = KernelCache(cast(Any, function))
    return dispatcher


def fastmath_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile and cache a kernel that may call BLAS, and whose sums are reordered to vectorize.

    Its `inlined` callees inherit `fastmath`. Rounding then depends on the processor.
    """
    options = JIT_OPTIONS | {"_nrt": True, "fastmath": True}  # np.dot needs reference counting.
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    dispatcher._cache = KernelCache(cast(Any, function))
    return dispatcher


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`, which is inlined into them. It stays callable from Python."""
    return register_jitable(**JIT_OPTIONS)(function)


def specialize_kernel(dispatcher: Any, *arguments: Any) -> Callable[..., Any]:
    """Return the entry point of a `@kernel` function, compiled for the types of `arguments`.

    Compiling before the call keeps Ctrl-C working during compilation, and avoids type inference
    on every call.
    """
    if numba.config.DISABLE_JIT:
        return dispatcher
    key = (dispatcher, _compute_type_key(arguments))
    if key not in _specializations:
        _specializations[key] = dispatcher.compile(tuple(map(numba.typeof, arguments)))
    return _specializations[key]


def _compute_type_key(value: Any) -> Any:
    """Return a hashable key that determines `numba.typeof(value)`, and is faster to compute."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    if isinstance(value, tuple):
        return type(value), *map(_compute_type_key, value)
    if hasattr(value, "_contents"):  # An intrinsics.EnvHandle.
        return type(value), _compute_type_key(value._contents)
    return type(value), getattr(value, "dtype", None)


def _register_named_tuple_method(name: str, prototype: Callable[..., Any]) -> None:
    """Let kernels call the method `name`, with the signature of `prototype`, on a NamedTuple."""

    @functools.wraps(prototype)  # numba compares this signature with the method's.
    def get_implementation(self: Any, *_: Any) -> Any:
        return getattr(self.instance_class, name, None)

    overload_method(numba.types.BaseNamedTuple, name, jit_options=dict(JIT_OPTIONS), strict=False)(
        get_implementation
    )


for _method_name in DYNAMICS_METHODS:
    _register_named_tuple_method(_method_name, getattr(Dynamics, _method_name))
