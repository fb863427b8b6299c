"""Saves the tensors of a call as raw files, and describes the call for the programs that repeat it."""

import filecmp
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from ...executors.contract.call import Call, Slot
from ...executors.contract.expectation import Expectation
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ...golden.compare import Piece, allowances
from ...golden.dtypes import Array, DType
from ...golden.layout import Shape
from ...golden.tolerance import Tolerance
from ..device.protocol import Buffer, Request
from ..judge.golden import Golden
from ..node.cann_logs import LogFiles
from ..staging import Staged

# What must happen: right values, a refusal, either of the two, a clean answer of phase 1, or nothing in particular.
Expect = Literal["Values", "Refusal", "Either", "Answer", "Anything"]


class _GoldenPiece(NamedTuple):
    slot: Slot
    shape: Shape  # of the whole output
    piece: Piece
    tolerance: Tolerance | None


@dataclass
class SavedGolden:
    shape: Shape
    files: list[str]  # without their endings; any of them is right
    rtol: float | None  # None where bits are compared


@dataclass
class SavedTensor:
    buffer: Buffer
    dtype: DType
    file: str  # of its storage before the call; empty for a pure output
    golden: SavedGolden | None = None

    @property
    def reading(self) -> str:
        """How the programs get a number from the bits."""
        part = self.dtype.part
        if part.is_minifloat:
            return "table"
        if part.is_inexact:
            return part.name
        return "signed" if part.limits[0] < 0 else "unsigned"

    @property
    def table(self) -> str:
        return f"expected/{self.dtype}.values.bin" if self.dtype.is_minifloat and self.golden else ""


@dataclass
class SavedCall:
    op: Operator
    call: Call
    request: Request
    tensors: list[SavedTensor]
    expect: Expect
    statuses: list[int] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)

    @property
    def launches(self) -> bool:
        return self.expect not in ("Refusal", "Answer")

    @property
    def written(self) -> list[Any]:
        """The outputs' positions among the tensors, in the order of the golden's results."""
        passed = zip(self.op.prototype.parameters, self.request.arguments, strict=True)
        positions = {parameter.name: value for parameter, (_, value) in passed}
        return [positions[name] for name in self.op.written]


def save_inputs(folder: Path, prefix: str, staged: Staged, memory: memoryview) -> SavedCall:
    """As a call that only leads up to the one that fails."""
    tensors = []
    for (slot, tensor), buffer in zip(staged.tensors.items(), staged.buffers, strict=True):
        file = "" if buffer.role == "output" else f"inputs/{prefix}{_stem(slot)}.bin"
        if file:
            with _created(folder / file) as stream:
                stream.write(memory[buffer.source : buffer.source + buffer.nbytes])
        tensors.append(SavedTensor(buffer, tensor.dtype, file))
    return SavedCall(staged.op, staged.call, staged.request(2), tensors, "Anything")


def demand(saved: SavedCall, expectation: Expectation, overrides: Sequence[Override]) -> None:
    outcomes: dict[str, Expect] = {"values": "Values", "refused": "Refusal", "unsettled": "Answer"}
    saved.expect, saved.statuses = outcomes.get(expectation.outcome, "Either"), sorted(expectation.statuses or ())
    saved.ignored = sorted({override.ignore for override in overrides if override.ignore})
    if not saved.op.deterministic:
        saved.ignored.append("not_deterministic")


def _pieces(golden: Golden, staged: Staged) -> Iterator[_GoldenPiece]:
    """An executor may cast or cut a result after the call, and the programs cannot follow it there."""
    for slot, piece in golden.pieces():
        if slot in staged.tensors and len(piece.golden):
            yield _GoldenPiece(slot, golden.shapes[slot], piece, golden.tolerances[slot])
    # An empty output has no piece, and its surroundings are checked all the same.
    for slot, shape in golden.shapes.items():
        if slot in staged.tensors and 0 in shape:
            yield _GoldenPiece(slot, shape, Piece(0, np.empty(0)), None)


def save_goldens(folder: Path, saved: SavedCall, staged: Staged, source: Golden) -> None:
    goldens: dict[Slot, SavedGolden] = {}
    for slot, shape, piece, tolerance in _pieces(source, staged):
        stems = goldens.setdefault(slot, SavedGolden(shape, [], tolerance.rtol if tolerance else None)).files
        for number, values in enumerate([piece.golden, *piece.alternatives()]):
            if number == len(stems):
                ending = f".alternative{number}" if number else ""
                stems.append(f"expected/{_stem(slot)}{ending}")
            _append(
                folder, stems[number], Piece(piece.start, values, piece.scale), staged.tensors[slot].dtype, tolerance
            )
    for slot, golden in goldens.items():
        tensor = saved.tensors[staged.positions[slot]]
        golden.files = _distinct(folder, golden.files, ".bin" if golden.rtol is None else ".golden.bin")
        tensor.golden = golden
        if tensor.table:
            values = tensor.dtype.decode(np.arange(256, dtype=np.uint8))
            (folder / tensor.table).write_bytes(values.astype(np.float64).tobytes())


def _append(folder: Path, stem: str, piece: Piece, dtype: DType, tolerance: Tolerance | None) -> None:
    files: dict[str, Array] = {".bin": piece.golden}
    if tolerance:
        files = {
            ".bin": dtype.encode(piece.golden),
            ".golden.bin": piece.golden.view(piece.golden.real.dtype).astype(np.float64),
            ".allowance.bin": allowances(piece.golden, piece.scale, dtype, tolerance),
        }
    for ending, array in files.items():
        with _created(folder / f"{stem}{ending}", "ab") as stream:
            stream.write(array.tobytes())


def _distinct(folder: Path, stems: list[str], ending: str) -> list[str]:
    """Most alternatives come to the same for the values at hand."""
    kept: list[str] = []
    for stem in stems:
        if not any(filecmp.cmp(folder / f"{stem}{ending}", folder / f"{other}{ending}", False) for other in kept):
            kept.append(stem)
            continue
        for own in (".bin", ".golden.bin", ".allowance.bin"):
            (folder / f"{stem}{own}").unlink(missing_ok=True)
    return kept


def save_logs(folder: Path, logs: LogFiles) -> None:
    for name, content in logs.items():
        with _created(folder / name) as stream:
            stream.write(content)


def save_actual(folder: Path, saved: SavedCall, staged: Staged) -> None:
    """What the first launch left, laid out as the expected values are."""
    for slot, tensor in staged.outputs():
        storage, golden = staged.storage(slot, "first"), saved.tensors[staged.positions[slot]].golden
        elements = np.ascontiguousarray(tensor.placement.view(storage, tensor.shape)).reshape(-1)
        files = {".bin": elements[: math.prod(golden.shape) if golden else None]}
        if len(files[".bin"]) != len(storage) or not tensor.is_contiguous:
            files[".storage.bin"] = storage
        for ending, array in files.items():
            with _created(folder / f"actual/{_stem(slot)}{ending}") as stream:
                stream.write(array.view(np.uint8).data)


def _stem(slot: Slot) -> str:
    return slot[0] if slot[1] is None else f"{slot[0]}-{slot[1]}"


def _created(path: Path, mode: str = "xb") -> IO[bytes]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open(mode)
