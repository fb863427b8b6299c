"""Builds the preloaded library for one install, and keeps it in the cache."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import platformdirs

from ...common.errors import UsageError

NATIVE = Path(__file__).parent / "native"
# lookup.c needs -O2. -Bsymbolic keeps a program's own functions from standing in for ours.
_FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread", "-Wl,-Bsymbolic")


def recording_library(hooks: str, cache: Path | None = None) -> Path:
    """`hooks` is the text of hooks.inc."""
    sources = [path.read_bytes() for path in sorted(NATIVE.glob("*.[ch]"))]
    key = repr((platform.machine(), platform.libc_ver(), _FLAGS, sources, hooks))
    folder = (cache or platformdirs.user_cache_path("opconform")).absolute() / "record"
    library = folder / f"libopconform-record-{hashlib.sha256(key.encode()).hexdigest()[:16]}.so"
    try:
        if not library.exists():
            compiler = _compiler()
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix="building-", dir=folder) as scratch:
                compile_library(compiler, hooks, Path(scratch)).replace(library)
    except OSError as error:
        raise UsageError(
            f"the recording library cannot be built in {folder}: {error.strerror}. Pass another --cache-dir."
        ) from None
    return library


def compile_library(compiler: list[str], hooks: str, folder: Path) -> Path:
    (folder / "hooks.inc").write_text(hooks, encoding="utf-8")
    library = folder / "libopconform-record.so"
    sources = sorted(map(str, NATIVE.glob("*.c")))
    command = [*compiler, *_FLAGS, f"-I{folder}", "-o", str(library), *sources, "-ldl"]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise UsageError(f"{compiler[0]} could not build the recording library:\n{done.stderr.strip()[-2000:]}")
    return library


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CC", ""))
    for command in [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(command[0]):
            return command
    missing = f'CC names "{chosen[0]}", which was not found' if chosen else "none of cc, gcc and clang is on PATH"
    raise UsageError(f"recording needs a C compiler, and {missing}. Install gcc, or set CC to a compiler.")
