"""Reading and writing run directories."""

import codecs
import math
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from ..common.errors import UsageError
from ..common.random_ids import is_random
from .results import FORMAT, RESULTS_FILE, RUN_FILE, Result, RunInfo

_RESULT_DECODER = msgspec.json.Decoder(Result)


class RunError(UsageError):
    """Bad input, with a message for the user."""


def read_info(directory: Path) -> RunInfo:
    path = directory / RUN_FILE
    try:
        document = msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8))
        version = document.get("format") if isinstance(document, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise RunError(f"{path} has format {version}, and this opconform reads up to {FORMAT}. Upgrade opconform.")
        return msgspec.convert(document, RunInfo)
    except (FileNotFoundError, NotADirectoryError):
        raise RunError(f"{directory} is not a run directory: {_why_not_a_run(directory)}.") from None
    except OSError as error:
        raise RunError(f"{path} cannot be read: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RunError(f"{path} is damaged: {error}.") from None


def _why_not_a_run(directory: Path) -> str:
    if not directory.exists():
        return "it does not exist"
    if not directory.is_dir():
        return "it is a file; name the folder that holds it"
    inner = max(directory.glob(f"*/{RUN_FILE}"), default=None)
    if inner is None:
        return f"it has no {RUN_FILE}"
    return f"it has no {RUN_FILE}. Name a folder inside it, such as {inner.parent}"


def write_info(directory: Path, info: RunInfo) -> None:
    """Replace `run.json` in one step, so that a kill or a full disk leaves the earlier one. Raises OSError."""
    temporary = directory / f".{RUN_FILE}.{os.getpid()}"
    try:
        with temporary.open("wb") as file:
            file.write(msgspec.json.format(msgspec.json.encode(info), indent=2) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(directory / RUN_FILE)
    finally:
        temporary.unlink(missing_ok=True)


def parse_time(text: str | None) -> datetime | None:
    """A time of `run.json`, or None if it gives none."""
    try:
        return datetime.fromisoformat((text or "").replace("Z", "+00:00")).astimezone()
    except (ValueError, OverflowError):
        return None


def read_results(directory: Path) -> Iterator[Result]:
    """The results so far, in the order written. A last line that was cut short is left out."""
    return (result for result, _ in read_lines(directory))


def failed_random_ids(directory: Path) -> list[str]:
    """Known failures too, so that their entries go stale once they pass."""
    failing = ("fail", "crash", "timeout", "known")
    return [result.id for result in read_results(directory) if result.verdict in failing and is_random(result.id)]


def read_lines(directory: Path) -> Iterator[tuple[Result, bytes]]:
    """Each result with its line as written, which may hold keys that this release does not know."""
    path = directory / RESULTS_FILE
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                text = line.removeprefix(codecs.BOM_UTF8).strip()
                if not text:
                    continue
                try:
                    yield _decode_result(text), text
                except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                    was_cut_short = not line.endswith(b"\n") and not isinstance(error, msgspec.ValidationError)
                    if not was_cut_short:
                        raise RunError(f"{path}, line {number}, is damaged: {error}.") from None
    except FileNotFoundError:
        if read_info(directory).complete:
            raise RunError(f"{path} is missing, though the run finished.") from None
    except OSError as error:
        raise RunError(f"{path} cannot be read: {error.strerror}.") from None


def _decode_result(line: bytes) -> Result:
    try:
        return _RESULT_DECODER.decode(line)
    except msgspec.ValidationError:
        # JSON has no infinity, so an error too large for a float was written as null.
        document = msgspec.json.decode(line)
        metrics = document.get("metrics") if isinstance(document, dict) else None
        if isinstance(metrics, dict):
            metrics.update({key: math.inf for key in metrics if metrics[key] is None and key != "allowance_used"})
        return msgspec.convert(document, Result)
