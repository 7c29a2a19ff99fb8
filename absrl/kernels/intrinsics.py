"""numba extensions: an opaque handle type, and a call to a C function by its address."""

import ctypes
from typing import Any, override

from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    intrinsic,
    models,
    overload,
    register_model,
    typeof_impl,
    unbox,
)

from absrl.kernels.jit import JIT_OPTIONS

CALLBACK_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


class EnvHandle:
    """An opaque wrapper. A kernel can pass it on, but reading a field of it is a typing error."""

    __slots__ = ("_contents",)

    def __init__(self, contents: Any) -> None:
        self._contents = contents


def unwrap_handle(handle: EnvHandle) -> Any:
    """Return the value that `handle` wraps, in Python or in a kernel."""
    return handle._contents


def call_address(address: int, first_argument: int, second_argument: int) -> int:
    """Call the `CALLBACK_TYPE` function at `address`, in Python or in a kernel.

    An address is a plain integer, so a kernel that takes one, unlike a function, can be cached.
    """
    return CALLBACK_TYPE(address)(int(first_argument), int(second_argument))


class _EnvHandleType(types.Type):
    """The numba type of an `EnvHandle`, parameterized by the type of its contents."""

    def __init__(self, contents_type: Any) -> None:
        self.types = (contents_type,)
        super().__init__(f"EnvHandle({contents_type})")

    @property
    @override
    def key(self) -> Any:
        return self.types


@typeof_impl.register(EnvHandle)
def _infer_handle_type(handle: EnvHandle, context: Any) -> _EnvHandleType:
    return _EnvHandleType(typeof(handle._contents))


@register_model(_EnvHandleType)
class _EnvHandleModel(models.StructModel):
    """The native layout of an `EnvHandle`: a struct with one member."""

    def __init__(self, manager: Any, handle_type: _EnvHandleType) -> None:
        super().__init__(manager, handle_type, [("contents", handle_type.types[0])])


@unbox(_EnvHandleType)
def _convert_handle_to_native(handle_type: _EnvHandleType, value: Any, context: Any) -> Any:
    """Generate the code that unboxes the Python object `value` to its native struct."""
    contents = context.pyapi.object_getattr_string(value, "_contents")
    native = context.unbox(handle_type.types[0], contents)
    context.pyapi.decref(contents)
    struct = cgutils.create_struct_proxy(handle_type)(context.context, context.builder)
    struct.contents = native.value
    return NativeValue(struct._getvalue(), native.is_error, native.cleanup)


@intrinsic
def _extract_contents(typing_context: Any, handle_type: _EnvHandleType) -> Any:
    """Read the only member of a native `EnvHandle`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_value(arguments[0], 0)

    return handle_type.types[0](handle_type), generate_code


@intrinsic
def _call_pointer(
    typing_context: Any, address: Any, first_argument: Any, second_argument: Any
) -> Any:
    """Cast `address` to a pointer to a function `int64(int64, int64)`, and call it."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Emit an LLVM call to the int64(int64, int64) function at address `arguments[0]`."""
        int64 = ir.IntType(64)
        pointer_type = ir.FunctionType(int64, [int64, int64]).as_pointer()
        return builder.call(builder.inttoptr(arguments[0], pointer_type), arguments[1:])

    return types.int64(types.int64, types.int64, types.int64), generate_code


@overload(unwrap_handle, jit_options=dict(JIT_OPTIONS), strict=False)
def _compile_unwrap_handle(handle: Any) -> Any:
    """Return the implementation of `unwrap_handle` that kernels use."""
    return lambda handle: _extract_contents(handle)


@overload(call_address, jit_options=dict(JIT_OPTIONS), strict=False)
def _compile_call_address(address: Any, first_argument: Any, second_argument: Any) -> Any:
    """Return the implementation of `call_address` that kernels use."""
    return lambda address, first_argument, second_argument: _call_pointer(
        address, first_argument, second_argument
    )
