"""Remembers which cases the shipped contracts derive, so that collecting them builds no call.

It needs no torch. Whatever goes wrong with its files is just a miss.
"""

import contextlib
import os
import shutil
import tempfile
import zlib
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
import xxhash

from ..common.files import package_folder

# All that decides which cases there are, as patterns under each part of opconform.
_CODE = {
    "cases": ["model.py", "catalogue.py", "derive/**/*.py", "derive/*.lock"],
    "common": ["*.py"],
    "executors": ["**/*.py", "*.txt"],
    "golden": ["**/*.py"],
}
# Two checkouts, or two releases, may share a cache.
_VERSIONS_KEPT = 4


class Listed(NamedTuple):
    name: str
    tier: str
    input_bytes: int


class Catalogue:
    """Any number of processes may use the same `cache`. A `key` holds for one version of the code."""

    def __init__(self, cache: Path) -> None:
        self.cache = cache

    @cached_property
    def _folder(self) -> Path:
        digest = xxhash.xxh3_128()
        for part, patterns in _CODE.items():
            for file in sorted(file for pattern in patterns for file in package_folder(part).glob(pattern)):
                with contextlib.suppress(OSError):
                    digest.update(xxhash.xxh3_128_digest(file.read_bytes()))
        return self.cache / "derived" / digest.hexdigest()

    def _path(self, tier: str, key: str) -> Path:
        return self._folder / f"{xxhash.xxh3_128_hexdigest(key.encode())}.{tier}"

    def get(self, tier: str, key: str) -> list[Listed] | None:
        try:
            # zlib has a checksum.
            return msgspec.msgpack.decode(zlib.decompress(self._path(tier, key).read_bytes()), type=list[Listed])
        except (OSError, zlib.error, msgspec.DecodeError):
            return None

    def put(self, tier: str, key: str, cases: list[Listed]) -> None:
        with contextlib.suppress(OSError):
            self._make_folder()
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.write(zlib.compress(msgspec.msgpack.encode(cases), 1))
            Path(file.name).replace(self._path(tier, key))

    def forget(self, tier: str, key: str) -> None:
        with contextlib.suppress(OSError):
            self._path(tier, key).unlink()

    def count(self, tier: str) -> int:
        return len(list(self._folder.glob(f"*.{tier}")))

    def is_writable(self) -> bool:
        with contextlib.suppress(OSError):
            self._make_folder()
        return os.access(self._folder, os.W_OK)

    def _make_folder(self) -> None:
        if self._folder.is_dir():
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        newest_first = sorted(self._folder.parent.glob("[0-9a-f]" * 32), key=os.path.getmtime, reverse=True)
        for folder in newest_first[_VERSIONS_KEPT:]:
            shutil.rmtree(folder, ignore_errors=True)
