"""Builds small C libraries with the node's own compiler, and keeps them in the cache."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs


class NoCompiler(Exception):
    pass


class CompileError(Exception):
    pass


def cache_folder(chosen: Path | None = None) -> Path:
    return (chosen or platformdirs.user_cache_path("opconform")).absolute()


def cached_library(folder: Path, name: str, key: object, build: Callable[[list[str], Path], Path]) -> Path:
    """The library for `key`. If it is missing, `build(compiler, scratch)` makes it, and it appears all at once."""
    digest = hashlib.sha256(repr((platform.machine(), platform.libc_ver(), key)).encode()).hexdigest()
    library = folder / f"{name}-{digest[:16]}.so"
    if not library.exists():
        compiler = _compiler()
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="building-", dir=folder) as scratch:
            build(compiler, Path(scratch)).replace(library)
    return library


def run_compiler(command: Sequence[str]) -> None:
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise CompileError(f"{command[0]} failed:\n{done.stderr.strip()[-2000:]}")


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CC", ""))
    for command in [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(command[0]):
            return command
    if chosen:
        raise NoCompiler(f'CC names "{chosen[0]}", which was not found')
    raise NoCompiler("none of cc, gcc and clang is on PATH")
