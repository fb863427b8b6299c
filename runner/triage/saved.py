"""Saves the tensors of a call as raw files, and describes the call for the programs that repeat it."""

import filecmp
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from ...executors.contract.call import Call, Slot, slot_text
from ...executors.contract.described import lacks_golden
from ...executors.contract.expectation import Expectation
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ...golden.compare import Piece, allowances
from ...golden.dtypes import Array, DType
from ...golden.layout import Shape
from ...golden.tolerance import Tolerance
from ...reports.divergence import Difference, read_output
from ...reports.results import KeptOutput
from ...reports.rounding import own_rounding, widened
from ..device.protocol import Buffer, Request, Shared
from ..judge.golden import Golden
from ..node.cann_logs import LogFiles
from ..staging import Staged
from .baseline import Baseline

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
    open_file: str = ""  # a byte for each element, set where any value will do
    by_property: bool = False  # several results are right, which the programs cannot tell from wrong ones
    refuted_file: str = ""  # its part of an answer that breaks the properties


@dataclass
class SavedTensor:
    buffer: Buffer
    dtype: DType
    file: str  # of its storage before the call; empty for a pure output
    golden: SavedGolden | None = None
    is_whole_storage: bool = False  # its elements are taken to be all that its storage holds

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


class SavedAllocation(NamedTuple):
    shared: Shared
    files: tuple[str, str]  # of what it holds before each launch


@dataclass
class SavedCall:
    op: Operator
    call: Call
    request: Request
    tensors: list[SavedTensor]
    expect: Expect
    statuses: list[int] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    allocations: list[SavedAllocation] = field(default_factory=list)
    must_write: bool = False  # with no golden, it fails if it writes nothing at all

    @property
    def lacks_golden(self) -> bool:
        return lacks_golden(self.op) or bool(self.op.why_unjudged(self.call))

    @property
    def by_property(self) -> bool:
        return any(tensor.golden and tensor.golden.by_property for tensor in self.tensors)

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
    tensors, passed = [], dict(staged.call.slots(staged.op.tensors))
    for (slot, tensor), buffer in zip(staged.tensors.items(), staged.buffers, strict=True):
        file = "" if buffer.role == "output" or tensor.memory else f"inputs/{prefix}{_stem(slot)}.bin"
        if file:
            with _created(folder / file) as stream:
                stream.write(memory[buffer.source : buffer.source + buffer.nbytes])
        is_whole_storage = tensor is not passed[slot]
        tensors.append(SavedTensor(buffer, tensor.dtype, file, is_whole_storage=is_whole_storage))
    saved = SavedCall(staged.op, staged.call, staged.request(2), tensors, "Anything")
    for number, shared in enumerate(staged.shared, 1):
        files = {shared.again: f"inputs/{prefix}memory-{number}.again.bin"}
        files[shared.source] = f"inputs/{prefix}memory-{number}.bin"
        for start, file in files.items():
            with _created(folder / file) as stream:
                stream.write(memory[start : start + shared.nbytes])
        saved.allocations.append(SavedAllocation(shared, (files[shared.source], files[shared.again])))
    return saved


def demand(saved: SavedCall, expectation: Expectation, overrides: Sequence[Override]) -> None:
    outcomes: dict[str, Expect] = {"values": "Values", "refused": "Refusal", "unsettled": "Answer"}
    saved.expect, saved.statuses = outcomes.get(expectation.outcome, "Either"), sorted(expectation.statuses or ())
    saved.ignored = sorted({override.ignore for override in overrides if override.ignore})
    if saved.lacks_golden or not saved.op.deterministic:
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
    by_property = source.properties.judged if source.properties else ()
    for slot, shape, piece, tolerance in (one for one in _pieces(source, staged) if one.slot not in by_property):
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
        _give_golden(folder, tensor, golden)


def save_refuted(folder: Path, saved: SavedCall, staged: Staged, source: Golden, is_repeated: bool) -> None:
    """For the outputs that properties judge. With `is_repeated`, the first answer is wrong for being another seed's."""
    if (properties := source.properties) is None:
        return
    for slot in properties.judged:
        golden = SavedGolden(source.shapes[slot], [], None, by_property=True)
        _give_golden(folder, saved.tensors[staged.positions[slot]], golden)
    refuted = next((answer for answer in properties.answers if is_repeated or not properties.hold_for(answer)), {})
    for slot, bits in refuted.items():
        if own := saved.tensors[staged.positions[slot]].golden:
            own.refuted_file = f"refuted/{_stem(slot)}.bin"
            with _created(folder / own.refuted_file) as stream:
                stream.write(bits.tobytes())


def _give_golden(folder: Path, tensor: SavedTensor, golden: SavedGolden) -> None:
    tensor.golden = golden
    if tensor.table:
        values = tensor.dtype.decode(np.arange(256, dtype=np.uint8))
        with _created(folder / tensor.table, "wb") as stream:
            stream.write(values.astype(np.float64).tobytes())


def save_old_values(
    folder: Path, saved: SavedCall, staged: Staged, baseline: Baseline, differences: Sequence[Difference]
) -> None:
    """What the old install gave stands for the golden, in the outputs that diverged."""
    slots = {slot_text(slot): slot for slot, _ in staged.outputs()}
    for kept in baseline.result.kept:
        own = [difference for difference in differences if difference.output == kept.name]
        if not own:
            continue
        tensor, stem = saved.tensors[staged.positions[slots[kept.name]]], f"expected/{_stem(slots[kept.name])}"
        old = read_output(baseline.values, kept)
        files = {".bin": old.first}
        if kept.allowance is not None:
            values = widened(old.first)
            allowed = _room_for_rounding(values, kept, own)
            parts = tensor.dtype.bits // tensor.dtype.part.bits
            files = {
                ".bin": tensor.dtype.encode(values),
                ".golden.bin": values,
                ".allowance.bin": allowed.repeat(parts),
            }
        is_open = old.unwritten if old.second is None else old.unwritten | (old.first != old.second)
        if is_open.any():
            files[".open.bin"] = is_open
        for ending, array in files.items():
            with _created(folder / f"{stem}{ending}") as stream:
                stream.write(array.tobytes())
        rtol = kept.allowance.own if kept.allowance else None
        _give_golden(folder, tensor, SavedGolden(kept.shape, [stem], rtol, f"{stem}.open.bin" if is_open.any() else ""))
        if own[0].pattern == "shape":
            saved.request = saved.request._replace(read_shapes=True)


def _room_for_rounding(values: Array, kept: KeptOutput, differences: Sequence[Difference]) -> Array:
    """The most that `diff` allows any element, and less where it has found one that is off by less than that."""
    allowance = kept.allowance
    assert allowance is not None
    sizes = np.nan_to_num(np.abs(values), posinf=0.0)
    own = own_rounding(allowance, sizes)
    if not allowance.elementwise:
        sizes = np.maximum(sizes.max(axis=0, initial=0), sizes.max(axis=1, initial=0, keepdims=True))
    room = np.maximum(own, np.maximum(allowance.ceiling * sizes, allowance.floor)).reshape(kept.shape)
    for difference in differences:
        if difference.error is not None and difference.index is not None:
            room[difference.index] = min(room[difference.index], difference.error / 2)
    return np.maximum(room.reshape(-1), own.reshape(-1))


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
        if len(files[".bin"]) != len(storage) or tensor.in_fractals or not tensor.is_contiguous:
            files[".storage.bin"] = storage
        for ending, array in files.items():
            with _created(folder / f"actual/{_stem(slot)}{ending}") as stream:
                stream.write(array.view(np.uint8).data)


def _stem(slot: Slot) -> str:
    return slot[0] if slot[1] is None else f"{slot[0]}-{slot[1]}"


def _created(path: Path, mode: str = "xb") -> IO[bytes]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open(mode)
