"""The cache, and the compiler that fills it."""

from __future__ import annotations

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from .errors import SimulatorError

PACKAGE = Path(__file__).resolve().parent
NATIVE = PACKAGE / "native"
_FLAGS = ["-std=gnu11", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread"]
_LINKING = ["-Wl,-Bsymbolic,--no-as-needed,--enable-new-dtags,-rpath,$ORIGIN"]


def cache_folder() -> Path:
    chosen = os.environ.get("OPCONFORM_SIM_CACHE")
    if chosen:
        return Path(chosen).resolve()
    import platformdirs

    return platformdirs.user_cache_path("opconform").resolve() / "simulator"


def contents(paths: Iterable[Path]) -> list[tuple[str, bytes]]:
    return [(path.name, path.read_bytes()) for path in sorted(paths)]


def cached(label: str, key: object, fill: Callable[[Path, Path], None]) -> Path:
    """The cache's folder for `key`. If it is missing, `fill(scratch, final)` makes it, and it appears all at once."""
    digest = hashlib.sha256(repr((platform.machine(), platform.libc_ver(), key)).encode()).hexdigest()
    final = cache_folder() / f"{label}-{digest[:16]}"
    if final.is_dir():
        return final
    import filelock

    try:
        (final.parent / "locks").mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(final.parent / "locks" / final.name):
            if not final.is_dir():
                with tempfile.TemporaryDirectory(prefix="building-", dir=final.parent) as parent:
                    scratch = Path(parent, final.name)
                    scratch.mkdir()
                    fill(scratch, final)
                    scratch.rename(final)
    except OSError as error:
        raise SimulatorError(
            f"Cannot build the simulator in {final.parent}: {error}. Set OPCONFORM_SIM_CACHE to a writable folder."
        ) from error
    return final


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CC", ""))
    for command in [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(command[0]):
            return command
    missing = f"CC names {chosen[0]!r}, which was not found" if chosen else "none of cc, gcc and clang is on PATH"
    raise SimulatorError(f"The simulator needs a C compiler, and {missing}. Install gcc, or set CC to a compiler.")


def library(name: str, source: str, needs: Sequence[Path] = (), flags: Sequence[str] = ()) -> Path:
    """The shared library `name`, compiled from `source` and linked to `needs`."""

    def compile_into(folder: Path, _final: Path) -> None:
        command = [*_compiler(), *_FLAGS, *_LINKING, f"-I{NATIVE}", f"-I{NATIVE / 'include'}", f"-Wl,-soname,{name}"]
        command += ["-o", str(folder / name), "-x", "c", "-", "-x", "none", *map(str, needs), "-ldl", *flags]
        done = subprocess.run(command, input=source, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise SimulatorError(f"{command[0]} could not build the simulator's {name}:\n{done.stderr.strip()}")

    key = (source, contents(NATIVE.rglob("*.[ch]")), [path.parent.name for path in needs], _FLAGS, _LINKING, flags)
    return cached(name.removesuffix(".so"), key, compile_into) / name


def native_source(*names: str) -> str:
    return "".join(f'#include "{name}.c"\n' for name in names)
