"""A content-addressed disk cache of compiled kernels. Its failures only cause recompilation.

numba's built-in cache misses a change to a callee in another file, raises on a corrupt file, and
can confuse two signatures that are saved concurrently. Here, a file's name is a hash of all
inputs to the compilation, and its content starts with a checksum.
"""

import hashlib
import inspect
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, override

import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize

# The cache key identifies these packages by version, and does not traverse their code.
LIBRARY_PACKAGES = ("numpy", "numba", "math", "builtins", "typing", "collections")
CHECKSUM_BYTES = 32
KEY_HEX_DIGITS = 24
# These modules affect the generated code, but are not reachable from a kernel's globals.
COMPILER_SOURCES = [
    Path(__file__).with_name(f"{name}.py").read_bytes() for name in ("jit", "intrinsics")
]


class KernelCache(caching.NullCache):
    """The cache of one kernel, with one file for each signature."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    @override
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached compilation result, or None if its file is missing or corrupt."""
        context.refresh()
        with suppress(Exception):  # After any failure, numba recompiles and replaces the file.
            content = self._compute_path(signature, context.codegen()).read_bytes()
            checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    @override
    def save_overload(self, signature: Any, compile_result: Any) -> None:
        """Write `compile_result` atomically. Do nothing if it cannot be pickled or written."""
        if compile_result.library.has_dynamic_globals:
            return
        with suppress(OSError, pickle.PicklingError):
            path = self._compute_path(signature, compile_result.codegen)
            payload = serialize.dumps(compile_result._reduce())
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
                temporary_path = Path(temporary_directory, path.name)
                temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
                temporary_path.replace(path)

    def _compute_path(self, signature: Any, codegen: Any) -> Path:
        """Return the cache file, named by a hash of the toolchain, the code and `signature`."""
        numba_options = sorted(
            (name, value)
            for name, value in os.environ.items()
            if name.startswith("NUMBA_") and not name.endswith(("_DIR", "_THREADS"))
        )
        versions = sys.version, numba.__version__, np.__version__
        toolchain = *versions, codegen.magic_tuple(), numba_options
        visited_ids: set[int] = set()
        key_parts = [COMPILER_SOURCES, toolchain, *_iter_key_parts(self._function, visited_ids)]
        for argument_type in signature:
            key_parts += _iter_type_key_parts(argument_type, visited_ids)
        key = hashlib.sha256(repr(key_parts).encode()).hexdigest()[:KEY_HEX_DIGITS]
        cache_directory = numba.config.CACHE_DIR or platformdirs.user_cache_dir("absrl")
        return Path(cache_directory, "kernels", f"{self._function.__name__}-{key}")


def _iter_type_key_parts(numba_type: Any, visited_ids: set[int]) -> Iterator[Any]:
    """Yield the key parts of a type, including the fields and methods of nested NamedTuples."""
    yield str(numba_type)
    if isinstance(numba_type, numba.types.BaseNamedTuple):
        yield from _iter_key_parts(numba_type.instance_class, visited_ids)
    for member_type in getattr(numba_type, "types", ()):
        yield from _iter_type_key_parts(member_type, visited_ids)


def _iter_key_parts(
    value: Any, visited_ids: set[int], attribute_names: tuple[str, ...] = ()
) -> Iterator[Any]:
    """Yield the bytecode and constants that are reachable from `value`, as they are in memory.

    Args:
        value: A constant, code object, module, function or class.
        visited_ids: The `id` of each function and class traversed so far. Updated in place.
        attribute_names: The attributes to traverse if `value` is a module.
    """
    value = getattr(value, "py_func", value)
    if isinstance(value, int | float | str | bytes | np.generic | np.dtype | None):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, tuple | frozenset):
        for item in value if isinstance(value, tuple) else sorted(value, key=repr):
            yield from _iter_key_parts(item, visited_ids)
        yield len(value)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        yield from _iter_key_parts(value.co_consts, visited_ids)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if value.__name__.partition(".")[0] not in LIBRARY_PACKAGES:
            attributes = tuple(vars(value).get(name) for name in attribute_names)
            yield from _iter_key_parts(attributes, visited_ids)
    else:
        module_name = getattr(value, "__module__", None) or ""
        yield module_name, getattr(value, "__qualname__", type(value).__name__)
        if id(value) not in visited_ids and module_name.partition(".")[0] not in LIBRARY_PACKAGES:
            visited_ids.add(id(value))
            yield from _iter_member_key_parts(value, visited_ids)


def _iter_member_key_parts(value: Any, visited_ids: set[int]) -> Iterator[Any]:
    """Yield the key parts of a NamedTuple's members, or of a function's code and globals."""
    if isinstance(value, type) and issubclass(value, tuple):
        methods = tuple(filter(inspect.isfunction, vars(value).values()))
        yield from _iter_key_parts((getattr(value, "_fields", ()), methods), visited_ids)
    elif isinstance(value, FunctionType):
        closure = tuple(cell.cell_contents for cell in value.__closure__ or ())
        yield from _iter_key_parts((value.__code__, value.__defaults__, closure), visited_ids)
        names = tuple(_iter_referenced_names(value.__code__))
        for name in names:
            yield from _iter_key_parts(value.__globals__.get(name), visited_ids, names)


def _iter_referenced_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names that `code` and its nested functions use."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_referenced_names(constant)
