"""The symbols that an installed torch_npu wheel needs in order to load, beyond those the simulator implements."""

from __future__ import annotations

import importlib.util
import mmap
import re
import struct
from collections.abc import Iterable
from pathlib import Path

#: The wheel links these besides libascendcl.so. One library stands for them all.
LIBRARIES = ("libhccl.so", "libacl_op_compiler.so", "libge_runner.so", "libgraph.so", "libacl_tdt_channel.so")

_OF_CANN = re.compile(r"acl|rt[A-Z]|Msprof|Hccl")
#: Logging, profiling, and describing an aclop call do nothing. Any other stub fails, so that no work is faked.
_HARMLESS = re.compile(r"Msprof|aclAppLog|aclop(SetAttr|\w+Attr$)|acl(Create|Destroy|Set|Get)(Tensor|DataBuffer)")
_DYNAMIC_SYMBOLS = 11


def wheel_libraries() -> list[Path]:
    """The shared objects of the installed torch_npu, if there is one. Nothing is imported."""
    try:
        spec = importlib.util.find_spec("torch_npu")
    except ValueError:
        return []
    if not spec or not spec.origin:
        return []
    folder = Path(spec.origin).parent
    return sorted(path for path in (*folder.glob("_C*.so"), *folder.glob("lib/*.so")) if "atb" not in path.name)


def symbols(library: Path, *, defined: bool) -> set[str]:
    """The dynamic symbols that a little-endian 64-bit ELF file defines, or those that it needs."""
    with library.open("rb") as file:
        if file.read(6) != b"\x7fELF\2\1":
            return set()
        image = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with image:
        table, entry_size, count = struct.unpack_from("<Q10xHH", image, 0x28)
        sections = [struct.unpack_from("<4xI16xQQI", image, table + index * entry_size) for index in range(count)]
        starts = [
            sections[strings][1] + name
            for kind, offset, size, strings in sections
            if kind == _DYNAMIC_SYMBOLS
            for name, section in struct.iter_unpack("<I2xH16x", image[offset : offset + size])
            if bool(section) == defined
        ]
        return {image[start : image.find(b"\0", start)].decode() for start in starts}


def source_text(wheel: Iterable[Path], implemented: Iterable[Path]) -> str:
    needed = {name for library in wheel for name in symbols(library, defined=False) if _OF_CANN.match(name)}
    needed -= {name for library in implemented for name in symbols(library, defined=True)}
    lines = ["#pragma GCC visibility push(default)", "int sim_fail(int status, const char *format, ...);"]
    for name in sorted(needed):
        result = "0" if _HARMLESS.match(name) else f'sim_fail(207000, "the opconform simulator does not have {name}")'
        lines.append(f"long {name}(void) {{ return {result}; }}")
    return "\n".join(lines) + "\n"
