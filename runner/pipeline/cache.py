"""Remembers outputs that were verified. The operator always runs; only the golden and the comparison are saved."""

import contextlib
import sqlite3
import time
from pathlib import Path

import msgspec
import platformdirs
import xxhash

from ..judge.values import Judgement
from .fingerprints import loaded_code

_MAX_ENTRIES = 400_000
_BATCH = 500
_FLUSH_SECONDS = 5.0


def cache_key(op: str, *deciders: object) -> bytes:
    """`deciders` are what decides a verdict besides the code: the inputs, the tolerance, the target."""
    return xxhash.xxh3_128_digest(repr((loaded_code().of_operator(op), op, *deciders)).encode())


class Cache:
    """Safe with several workers. Whatever goes wrong with it is just a miss."""

    def __init__(self, folder: Path | None = None) -> None:
        self._path = (folder or platformdirs.user_cache_path("opconform")) / "verified.sqlite"
        self._pending: list[tuple[bytes, bytes]] = []
        self._flushed = time.monotonic()
        self._decoder = msgspec.msgpack.Decoder(tuple[str, Judgement])
        self._database: sqlite3.Connection | None = None
        self._open()
        if self._database is None:  # A damaged file has been discarded by now.
            self._open()

    def _open(self) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(self._path, timeout=2)
            database.execute("PRAGMA synchronous = OFF")
            database.execute("CREATE TABLE IF NOT EXISTS verified (key BLOB UNIQUE, value BLOB)")
            self._database = database
        except (OSError, sqlite3.Error) as error:
            self._discard_if_damaged(error)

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
            if row is None or not isinstance(row[0], bytes):
                return None
            checksum, value = row[0][:8], row[0][8:]
            return self._decoder.decode(value) if checksum == xxhash.xxh3_64_digest(key + value) else None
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
