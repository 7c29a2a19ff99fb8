"""The disk cache of compiled kernels."""

import numba
import pytest

from absrl.kernels.jit import inlined, kernel

KERNEL_SOURCE = "@inlined\ndef multiply(x): return FACTOR * x\ndef scale(x): return multiply(x)"


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


def make_scaling_kernel(factor):
    """Return a new kernel whose own code is fixed, but whose callee depends on `factor`."""
    namespace = {"inlined": inlined, "FACTOR": factor, "__name__": __name__}
    exec(KERNEL_SOURCE, namespace)
    return kernel(namespace["scale"])


def count_cache_hits(dispatcher):
    return sum(dispatcher.stats.cache_hits.values())


@pytest.mark.parametrize(
    ("factor", "expected_hits"),
    [pytest.param(2, 1, id="same_callee"), pytest.param(3, 0, id="changed_callee")],
)
def test_cache_hits_only_when_callee_is_unchanged(cache_directory, factor, expected_hits):
    assert make_scaling_kernel(2)(5) == 10
    scale = make_scaling_kernel(factor)

    assert scale(5) == 5 * factor
    assert count_cache_hits(scale) == expected_hits


@pytest.mark.parametrize(
    "corrupt",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[:999], id="truncated"),
        pytest.param(lambda content: content[:-99] + bytes(99), id="overwritten"),
    ],
)
def test_cache_replaces_corrupt_file(cache_directory, corrupt):
    make_scaling_kernel(2)(5)
    (path,) = cache_directory.iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    recompiled, reloaded = make_scaling_kernel(2), make_scaling_kernel(2)

    assert recompiled(5) == 10 and count_cache_hits(recompiled) == 0
    assert reloaded(5) == 10 and count_cache_hits(reloaded) == 1


def test_kernel_runs_when_cache_directory_is_unwritable(cache_directory):
    cache_directory.write_text("a file, not a directory")

    assert make_scaling_kernel(2)(5) == 10
