import faulthandler
import math
import os
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

# Without these, torch_npu may drop a launch after an error, or run something else in the operator's place.
os.environ.update(ASCEND_LAUNCH_BLOCKING="1", TASK_QUEUE_ENABLE="0", ACL_OP_INIT_MODE="2")
os.environ.update(TORCH_NPU_FALLBACK_CPU_DISABLE="1", TORCH_DEVICE_BACKEND_AUTOLOAD="0")
try:
    import numpy as np
    import torch
    import torch_npu
except Exception as error:
    print(f"ERROR: this needs NumPy, torch, torch_npu and a sourced set_env.sh: {error}")
    sys.exit(2)

FOLDER = Path(__file__).resolve().parent
# No element can equal both, so one that is never written always shows.
POISON = (0xFF, 0x5A)
GUARD, BLOCK = 1024, 32
TORCH_NAMES = {"float8_e8m0": "float8_e8m0fnu"}


def stop(code: int, message: str) -> NoReturn:
    print(message, flush=True)
    os._exit(code)  # cleaning up after a fault can hang


def load(name: str, dtype: Any = np.uint8) -> Any:
    return np.fromfile(FOLDER / name, dtype)


def download(storage: Any) -> Any:
    """As plain bytes, so that no other operator runs. A slice of a storage has forgotten its format."""
    if not storage.nbytes():
        return np.empty(0, np.uint8)
    plain = storage[: storage.nbytes()]
    return torch.empty(0, dtype=torch.uint8, device="npu").set_(plain, 0, (plain.nbytes(),), (1,)).cpu().numpy()


def view(memory: Any, width: int, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
    if 0 in shape:
        return np.empty(0, f"V{width}")
    return np.ndarray(tuple(shape), f"V{width}", memory, offset * width, [stride * width for stride in strides])


@dataclass
class Tensor:
    name: str
    role: str
    file: str
    nbytes: int
    dtype: str
    shape: Sequence[int]
    strides: Sequence[int]
    offset: int
    fractals: Sequence[int] = ()  # the shape of its storage, if it lies in FRACTAL_NZ
    expected_shape: Sequence[int] = ()
    expected: Sequence[str] = ()  # any of these is right
    rtol: Any = None
    by_property: bool = False  # several results are right
    refuted: str = ""  # the file of its part of an answer that is known to be wrong

    def upload(self, launch: int, noise: Any) -> Any:
        """front guard | storage | slack up to a whole block | rear guard"""
        self.type = getattr(torch, TORCH_NAMES.get(self.dtype, self.dtype))
        poisoned = self.role == "output" or (self.role == "overwritten" and launch)
        contents = np.full(self.nbytes, POISON[launch], np.uint8) if poisoned else load(self.file)
        if len(contents) != self.nbytes:
            stop(2, f"ERROR: {self.file} does not have {self.nbytes} bytes")
        front, rear = (noise.integers(0, 256, n, np.uint8) for n in (GUARD, -self.nbytes % BLOCK + BLOCK + GUARD))
        self.before = np.concatenate([front, contents, rear])
        self.block = torch.from_numpy(self.before).to("npu").untyped_storage()
        storage = self.block[GUARD : GUARD + self.nbytes]
        if self.fractals:
            return self.in_fractals(storage)
        tensor = torch.empty(0, dtype=self.type, device="npu")
        if self.dtype == "int32" and len(self.shape) == 2 and tuple(self.strides) == (1, self.shape[0]):
            # Along which axis int32 carries int4, torch_npu tells by the shape with which the storage was made.
            return tensor.set_(storage, self.offset, self.shape[::-1], self.strides[::-1]).t()
        return tensor.set_(storage, self.offset, self.shape, self.strides)

    def in_fractals(self, storage: Any) -> Any:
        """What npu_format_cast would give, without running it."""
        torch_npu.npu.config.allow_internal_format = True
        fields = {"size": self.shape, "stride": self.strides, "storage_offset": 0, "dtype": self.type, "npu_format": 29}
        tensor = torch_npu._C._construct_NPU_Tensor_From_Storage_And_Metadata(fields, storage)
        shapes = {"base_sizes_": self.shape, "base_strides_": self.strides, "storage_sizes_": self.fractals}
        keys = ["/".join([field, *map(str, shape), ""]) for field, shape in shapes.items()]
        torch._utils.set_tensor_metadata(tensor, dict.fromkeys(keys, True))
        return tensor

    def matrix(self, memory: Any) -> Any:
        """From strips of columns that follow each other."""
        *batch, across, down, height, _ = self.fractals
        strips = memory[: self.nbytes].view(f"V{self.type.itemsize}").reshape(*batch, across, down * height, -1)
        padded = strips.swapaxes(-3, -2).reshape(*batch, down * height, -1)
        upright = padded if self.strides[-1] == 1 else padded.swapaxes(-1, -2)
        return upright[..., : self.shape[-2], : self.shape[-1]]

    def within(self, block: Any) -> Any:
        if self.fractals:
            return self.matrix(block[GUARD:])
        return view(block[GUARD:], self.type.itemsize, self.shape, self.strides, self.offset)

    def parts(self, elements: Any) -> Any:
        """The bits and the values. A complex number counts as its two parts."""
        dtype = {torch.complex64: torch.float32, torch.complex128: torch.float64}.get(self.type, self.type)
        bits = np.ascontiguousarray(elements).reshape(-1).view(f"i{dtype.itemsize}")
        values = torch.from_numpy(bits).view(dtype) if len(bits) else torch.empty(0, dtype=dtype)
        return bits, (values.double() if dtype.is_floating_point else values).numpy()

    def right(self, elements: Any) -> Any:
        bits, actual = self.parts(elements)
        right = np.zeros(len(bits), bool)
        for file in self.expected:
            if self.rtol is None:
                due, golden = self.parts(load(f"{file}.bin"))
                right |= bits == due
            else:
                golden, allowance = (load(f"{file}.{what}.bin", np.float64) for what in ("golden", "allowance"))
                # A golden within its tolerance of the largest finite value may round to infinity.
                overflows = np.abs(golden) * (1 + self.rtol) >= torch.finfo(self.type).max
                right |= (np.abs(actual - golden) <= allowance) | (overflows & (actual == np.copysign(np.inf, golden)))
            right |= (actual != actual) & (golden != golden)
        return right


@dataclass
class Call:
    op: str
    function: Callable[..., Any]
    expect: str  # "Values", "Either" for values or a refusal, or "Anything"
    ignored: Sequence[str]
    written: Sequence[Any]  # the positions of the outputs, in the order in which torch returns them
    tensors: Sequence[Tensor]
    failures: int = 0

    def fail(self, kind: str, count: Any, message: str) -> None:
        if count and self.expect != "Anything" and kind not in self.ignored:
            self.failures += 1
            print(f"FAIL: {kind}: launch {self.launch + 1}: {message.replace('{}', str(count))}", flush=True)

    def run(self, seconds: float, spare_block: bool) -> None:
        self.first: dict[str, Any] = {}
        for self.launch in range(2):
            self.answer: dict[str, bytes] = {}
            noise = np.random.default_rng(self.launch)
            given = [tensor.upload(self.launch, noise) for tensor in self.tensors]
            # torch_npu may make outputs of its own, from the blocks that were freed last.
            torch_npu.npu.empty_cache()
            sizes = [tensor.nbytes for tensor in self.tensors if tensor.role == "output"]
            spare = [torch.full((size,), POISON[self.launch], dtype=torch.uint8).to("npu") for size in sizes]
            del spare
            results = self.make(given, seconds)
            if results is None:
                return
            for position, tensor in enumerate(self.tensors):
                after = download(tensor.block)
                self.check_memory(tensor, after, spare_block)
                if tensor.expected or tensor.by_property:
                    self.check_values(tensor, after, given[position], results.get(position, given[position]))
            self.check_refuted()

    def make(self, given: Sequence[Any], seconds: float) -> Any:
        """What the call returned, by the outputs' positions. None if it was refused."""
        returned, failure = None, ""
        faulthandler.dump_traceback_later(seconds, exit=True)
        with torch.autograd.profiler_legacy.profile() as profiler:
            try:
                returned = self.function(given)
                torch_npu.npu.synchronize()
            except Exception as error:
                failure = str(error).strip() or type(error).__name__
        faulthandler.cancel_dump_traceback_later()
        launched = any(event.name == self.op for event in profiler.function_events)
        refused = not launched and re.search(rf"call {self.op}(GetWorkspaceSize)? failed", failure)
        if refused:
            self.fail("status", self.expect == "Values" or self.launch, f"a valid call was refused: {failure}")
            return None
        if not launched and self.expect != "Anything":
            stop(3, f"ERROR: torch_npu does not reach {self.op} with this call. {failure}")
        if launched and failure:
            stop(1, f"FAIL: crash: {failure}")
        places = self.written[0] if len(self.written) == 1 else self.written
        if len(self.written) > 1 and returned is not None and len(returned) != len(places):
            places = [place for place in places if place is not None]
        return dict(paired(places, returned))

    def check_memory(self, tensor: Tensor, after: Any, spare_block: bool) -> None:
        """A kernel may write as far as aclrtMalloc rounds a size up."""
        changed, end, name = (after != tensor.before).view(np.uint8), GUARD + tensor.nbytes, tensor.name
        slack = -tensor.nbytes % BLOCK + (BLOCK if spare_block else 0)
        self.fail("out_of_bounds", changed[:GUARD].sum(), f"{{}} bytes before the start of {name} changed")
        self.fail("out_of_bounds", changed[end + slack :].sum(), f"{{}} bytes behind the end of {name} changed")
        if tensor.role == "input":
            self.fail("input_modified", changed[GUARD:end].sum(), f"{{}} bytes of {name} changed")
            return
        if tensor.fractals:
            return  # their padding may hold anything
        tensor.within(changed)[...] = np.zeros((), f"V{tensor.type.itemsize}")
        self.fail("out_of_bounds", changed[GUARD:end].sum(), f"{{}} bytes beside the view of {name} changed")

    def check_values(self, tensor: Tensor, after: Any, given: Any, result: Any) -> None:
        name, count = tensor.name, math.prod(tensor.expected_shape)
        elements = tensor.within(after)
        if result is not given:
            if result.dtype != tensor.type:
                stop(3, f"ERROR: torch_npu makes its own {name}, of {result.dtype}")
            if tuple(result.shape) != tuple(tensor.expected_shape):
                return self.fail("values", True, f"{name} has the shape {list(result.shape)}")
            memory = download(result.untyped_storage())
            if tensor.fractals:
                elements = tensor.matrix(memory)
            else:
                elements = view(memory, tensor.type.itemsize, result.shape, result.stride(), result.storage_offset())
        elements = elements.reshape(-1)[:count]
        (bits, actual), self.answer[name] = tensor.parts(elements), elements.tobytes()
        untouched = bits == tensor.parts(tensor.within(tensor.before).reshape(-1)[:count])[0]
        first_bits, first, untouched_at_first = self.first.setdefault(name, (bits.copy(), actual.copy(), untouched))
        if not tensor.by_property:
            self.compare(tensor, elements, untouched)
        elif self.launch and tensor.role != "updated":
            self.fail(
                "never_written", (untouched & untouched_at_first).sum(), f"{{}} values of {name} were never written"
            )
        differing = (bits != first_bits) & ~untouched & ~((actual != actual) & (first != first))
        return self.fail("not_deterministic", differing.sum(), f"{{}} values of {name} differ from those of launch 1")

    def compare(self, tensor: Tensor, elements: Any, untouched: Any) -> None:
        name, actual, wrong = tensor.name, tensor.parts(elements)[1], ~tensor.right(elements)
        expected = tensor.parts(load(f"{tensor.expected[0]}.bin"))[1]
        for kind, bad, verb in (
            ("never_written", untouched, "were never written"),
            ("values", ~untouched, "are wrong"),
        ):
            where = np.flatnonzero(wrong & bad)
            examples = "".join(f"\n    value {at} is {actual[at]}, expected {expected[at]}" for at in where[:5])
            self.fail(kind, len(where), f"{{}} values of {name} {verb}{examples}")

    def check_refuted(self) -> None:
        """Where several answers are right, this script knows only the one that was found wrong."""
        repeats = [self.answer.get(one.name) == load(one.refuted).tobytes() for one in self.tensors if one.refuted]
        if repeats and all(repeats):
            self.fail("values", True, "the outputs are again those in refuted/, which are wrong")
        elif repeats:
            print("NOTE: the outputs are not those in refuted/. Rerun the case to learn whether they are right.")


def paired(place: Any, result: Any) -> Any:
    if place is None or result is None:
        return []
    if isinstance(place, int):
        return [(place, result)]
    return [pair for index, member in enumerate(place) for pair in paired(member, result[index])]


def main(title: str, calls: Sequence[Call], seconds: float, spare_block: bool) -> NoReturn:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    print(title, flush=True)
    try:
        np.seterr(all="ignore")
        torch_npu.npu.set_compile_mode(jit_compile=False)
        torch_npu.npu.set_device(0)
        torch.use_deterministic_algorithms(True, warn_only=True)
        # That would fill each new tensor by means of an operator.
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        for call in calls:
            call.run(seconds, spare_block)
    except Exception:
        stop(2, f"{traceback.format_exc()}ERROR: the script cannot run here.")
    if any(call.failures for call in calls):
        stop(1, "The bug is there.")
    stop(0, "PASS: the bug does not show.")
