"""Access to the runs and sweeps that released versions stored."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path

from click.testing import CliRunner


@functools.cache
def extract_released_runs(format_version):
    """Extract the archive of `format_version` once for each process, and return its directory."""
    directory = Path(tempfile.mkdtemp(prefix="absrl-released-"))
    atexit.register(shutil.rmtree, directory)
    archive = Path(__file__).parent / "released" / f"format_{format_version}.tar.zst"
    shutil.unpack_archive(archive, directory)
    return directory


def invoke_command(command, *arguments):
    """Run a Click command that must succeed, and return its output."""
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output
