"""Remembers outputs that were verified. The operator always runs; only the golden and the comparison are saved."""

import contextlib
import sqlite3
import time
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import platformdirs
import xxhash

from ...executors.contract.registry import entries
from ...golden.tensors import torch
from ..judge.values import Judgement

_MAX_ENTRIES = 400_000
_BATCH = 500
_FLUSH_SECONDS = 5.0


@cache
def _code_digest() -> str:
    """Of all that decides a verdict besides the case: executors may use each other's helpers, so all of them count."""
    from ... import executors, golden

    folders = [Path(module.__file__ or "").parent for module in (executors, golden)]
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))] + sorted(
        (Path(__file__).parents[1] / "judge").glob("*.py")
    )
    for folder in sorted({entry.source.parent for entry in entries().values() if not entry.shipped}):
        files += sorted(folder.glob("*.py"))
    digest = xxhash.xxh3_128(f"{torch.__version__} {np.__version__}".encode())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def cache_key(op: str, *deciders: object) -> bytes:
    return xxhash.xxh3_128_digest(repr((_code_digest(), op, *deciders)).encode())


class Cache:
    """Safe with several workers. Whatever goes wrong with it is just a miss."""

    def __init__(self, folder: Path | None = None) -> None:
        self._path = (folder or platformdirs.user_cache_path("opconform")) / "verified.sqlite"
        self._pending: list[tuple[bytes, bytes]] = []
        self._flushed = time.monotonic()
        self._decoder = msgspec.msgpack.Decoder(tuple[str, Judgement])
        self._database = self._open() or self._open()

    def _open(self) -> sqlite3.Connection | None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(self._path, timeout=2)
            database.execute("PRAGMA synchronous = OFF")
            database.execute("CREATE TABLE IF NOT EXISTS verified (key BLOB UNIQUE, value BLOB)")
        except (OSError, sqlite3.Error) as error:
            self._discard_if_damaged(error)
            return None
        return database

    def _discard_if_damaged(self, error: Exception) -> None:
        if type(error) is sqlite3.DatabaseError:
            with contextlib.suppress(OSError):
                self._path.unlink()
            self._database = None

    def get(self, key: bytes) -> tuple[str, Judgement] | None:
        """The digest of the outputs that were found good, and their judgement."""
        if self._database is None:
            return None
        try:
            row = self._database.execute("SELECT value FROM verified WHERE key = ?", (key,)).fetchone()
            if row is None or not isinstance(row[0], bytes) or row[0][:8] != xxhash.xxh3_64_digest(key + row[0][8:]):
                return None
            return self._decoder.decode(row[0][8:])
        except (sqlite3.Error, UnicodeError, msgspec.DecodeError) as error:
            self._discard_if_damaged(error)
            return None

    def put(self, key: bytes, outputs: str, judgement: Judgement) -> None:
        value = msgspec.msgpack.encode((outputs, judgement))
        self._pending.append((key, xxhash.xxh3_64_digest(key + value) + value))
        if len(self._pending) >= _BATCH or time.monotonic() > self._flushed + _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        pending, self._pending, self._flushed = self._pending, [], time.monotonic()
        if self._database is None or not pending:
            return
        try:
            with self._database as database:
                database.executemany("INSERT OR REPLACE INTO verified VALUES (?, ?)", pending)
                database.execute(
                    "DELETE FROM verified WHERE rowid <= (SELECT max(rowid) FROM verified) - ?", (_MAX_ENTRIES,)
                )
        except (sqlite3.Error, UnicodeError) as error:
            self._discard_if_damaged(error)
