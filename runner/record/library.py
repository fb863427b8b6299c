"""Builds the preloaded library for one install."""

from pathlib import Path

from ...common.compiling import CompileError, NoCompiler, cache_folder, cached_library, run_compiler
from ...common.errors import UsageError

NATIVE = Path(__file__).parent / "native"
# lookup.c needs -O2. -Bsymbolic keeps a program's own functions from standing in for ours.
_FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread", "-Wl,-Bsymbolic")


def recording_library(hooks: str, cache: Path | None = None) -> Path:
    """`hooks` is the text of hooks.inc."""
    key = (_FLAGS, [path.read_bytes() for path in sorted(NATIVE.glob("*.[ch]"))], hooks)
    folder = cache_folder(cache) / "record"
    try:
        return cached_library(
            folder, "libopconform-record", key, lambda compiler, scratch: compile_library(compiler, hooks, scratch)
        )
    except NoCompiler as error:
        raise UsageError(f"recording needs a C compiler, and {error}. Install gcc, or set CC to a compiler.") from None
    except CompileError as error:
        raise UsageError(f"could not build the recording library: {error}") from None
    except OSError as error:
        raise UsageError(
            f"the recording library cannot be built in {folder}: {error.strerror}. Pass another --cache-dir."
        ) from None


def compile_library(compiler: list[str], hooks: str, folder: Path) -> Path:
    (folder / "hooks.inc").write_text(hooks, encoding="utf-8")
    library = folder / "libopconform-record.so"
    sources = sorted(map(str, NATIVE.glob("*.c")))
    run_compiler([*compiler, *_FLAGS, f"-I{folder}", "-o", str(library), *sources, "-ldl"])
    return library
