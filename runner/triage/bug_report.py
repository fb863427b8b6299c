"""Writes a failure up as a folder that needs no opconform."""

import json
import math
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2

from ...cases.model import Settled, Step
from ...common.text import printable
from ...executors.contract.call import Slot
from ...executors.contract.expectation import Expectation
from ...executors.contract.overrides import last
from ...golden.compare import Piece
from ...golden.dtypes import DType
from ...golden.layout import FORMATS, Shape
from ...golden.standards.cann import OURS
from ...golden.tolerance import Tolerance
from ..device.torch_arguments import format_tag
from ..judge.values import Judge, Policy
from ..staging import Staged
from . import cpp
from .replay import Replay, failing_step
from .saved import GoldenPiece, SavedCall, demand, goldens_of, save_actual, save_goldens, save_inputs
from .tracing import UntraceableError, torch_lines

PROGRAM, SCRIPT = "repro.cpp", "repro.py"
_TEMPLATES = Path(__file__).with_name("templates")
# The exit codes of the two programs, beside 0 and a signal.
_BUG, _NOT_REACHED = 1, 3
_BASE_TIMEOUT, _BYTES_A_SECOND, _START_SECONDS = 60, 10e6, 300
_FACTS = (
    *("simulated", "sim_faults", "soc", "product", "cann", "driver", "install", "overflow_mode"),
    *("backend", "versions", "environment", "libraries", "opconform", "seed"),
)


@dataclass
class Remark:
    """What is known of one of the two programs."""

    text: str
    written: bool = True


class _Witness:
    """Sees the last launch. Where an ATK executor describes a call, nothing else knows its arguments and golden."""

    def __init__(self) -> None:
        self.launch: tuple[Staged, Expectation] | None = None
        self.goldens: list[GoldenPiece] = []

    def launching(self, staged: Staged, expected: Expectation) -> None:
        self.launch, self.goldens = (staged, expected), []

    def judged(self, slot: Slot, dtype: DType, shape: Shape, piece: Piece, tolerance: Tolerance | None) -> None:
        # An executor may cast or cut a result after the call, and the programs cannot follow it there.
        tensor = self.launch and self.launch[0].tensors[slot]
        if tensor and dtype is tensor.dtype and math.prod(shape) <= tensor.size:
            self.goldens.append(GoldenPiece(slot, shape, piece, tolerance))


class BugReport:
    """Makes the failure happen again, or raises NotReproducedError."""

    def __init__(self, replay: Replay, folder: Path) -> None:
        self._replay, self._failure, self._folder = replay, replay.failure, folder
        self._witness = replay.stepper.witness = _Witness()
        self.result = replay.reproduce()
        self._calls: list[SavedCall] = []
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_TEMPLATES),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        self._templates.filters |= {"printable": printable, "ascii": ascii}

    def write(self, check: bool) -> dict[str, Remark]:
        """With `check`, both programs are tried. Raises OSError."""
        self._save_calls()
        nbytes = sum(tensor.buffer.nbytes for call in self._calls for tensor in call.tensors)
        self._timeout = self._failure.settings.timeout or round(_BASE_TIMEOUT + nbytes / _BYTES_A_SECOND)
        self._render(PROGRAM, cpp=cpp)
        self._render("build.sh", operators=dict.fromkeys(call.request.op for call in self._calls))
        (self._folder / "build.sh").chmod(0o755)
        self._copy("repro_support.h")
        remarks = {PROGRAM: Remark("not tried"), SCRIPT: self._write_script()}
        facts = {name: getattr(self._replay.info, name) for name in _FACTS}
        (self._folder / "environment.json").write_text(json.dumps(facts, indent=2) + "\n")
        if check:
            self._replay.release()
            remarks[PROGRAM] = self._try_program()
            remarks[SCRIPT] = self._try_script() if remarks[SCRIPT].written else remarks[SCRIPT]
        changes = self._replay.differences(self.result)
        # Our own verdict stands beside that of a standard that decides.
        other_standard = self.result.standard is not None and self.result.standard.name == OURS
        has_actual = (self._folder / "actual").exists()
        self._render(
            "README.md", remarks=remarks, changes=changes, other_standard=other_standard, has_actual=has_actual
        )
        return remarks

    def _save_calls(self) -> None:
        replay, case, seed = self._replay, self._failure.case, self._failure.settings.seed
        launch = self._witness.launch
        if launch and not (case.by_contract and any(step.op is launch[0].op for step in case.steps(replay.target))):
            self._save_last("", *launch, self._witness.goldens)
            return
        steps = case.steps(replay.target)[: failing_step(self.result) + 1]
        # The failing call comes first, since staging another would overwrite its outputs.
        for number in reversed(range(len(steps))):
            try:
                step, expectation = replay.as_sent(steps[number])
            except Settled:
                continue  # the run passed over it too
            if self._calls and not expectation.launches:
                continue
            staged = replay.stage(step, f"{case.op}/{case.name}/{number}/{seed}")
            prefix = f"call{number + 1}-" * (len(steps) > 1)
            if self._calls:
                self._calls.insert(0, save_inputs(self._folder, prefix, staged, replay.memory))
            else:
                policy = Policy(last(replay.overrides(step.op, step.call), "rtol"))
                goldens = goldens_of(Judge(staged, replay.target, policy), staged) if expectation.launches else ()
                self._save_last(prefix, staged, expectation, goldens)
        if self._failure.settings.backend == "torch_npu":
            for call in self._calls:
                _describe_as_torch_npu(call)

    def _save_last(self, prefix: str, staged: Staged, expected: Expectation, goldens: Iterable[GoldenPiece]) -> None:
        saved = save_inputs(self._folder, prefix, staged, self._replay.memory)
        demand(saved, expected, self._replay.overrides(staged.op, staged.call))
        save_goldens(self._folder, saved, staged, goldens)
        if "values" in self.result.checks:
            save_actual(self._folder, saved, staged)
        self._calls.append(saved)

    def _write_script(self) -> Remark:
        if self._calls[-1].expect not in ("Values", "Either"):
            return Remark("the call is invalid, and torch_npu would launch it if CANN accepted it", written=False)
        try:
            bodies = [torch_lines(call) for call in self._sendable_calls()]
        except Settled as settled:
            return Remark(settled.finding.message, written=False)
        except UntraceableError as error:
            return Remark(f"the operator's torch call cannot be written out: {error}", written=False)
        self._render(SCRIPT, bodies=bodies, support=(_TEMPLATES / "repro_support.py").read_text(encoding="utf-8"))
        return Remark("not tried")

    def _sendable_calls(self) -> Iterator[SavedCall]:
        """Raises Settled."""
        for call in self._calls:
            if call.op.torch_call is None:
                raise Settled("not_exercised", f"no torch call is known to reach {call.op.name}")
            self._replay.as_sent(Step(call.op, call.call, 0), "torch_npu")
            yield call

    def _render(self, name: str, **values: object) -> None:
        text = self._templates.get_template(f"{name}.j2").render(
            calls=self._calls,
            result=self.result,
            info=self._replay.info,
            timeout=self._timeout,
            # aclrtMalloc rounds up to a block, and adds one more on every chip but the 950.
            spare_block=self._replay.target.product != "950",
            **values,
        )
        with (self._folder / name).open("x", encoding="utf-8") as file:
            file.write(text)

    def _copy(self, name: str) -> None:
        (self._folder / name).write_bytes((_TEMPLATES / name).read_bytes())

    def _run(self, *command: str | Path) -> tuple[int, str]:
        try:
            done = subprocess.run(
                command,
                env=self._replay.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_START_SECONDS + 2 * self._timeout,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return 2, f"ERROR: {error}"
        return done.returncode, done.stdout.decode(errors="replace")

    def _try_program(self) -> Remark:
        folder = self._folder.absolute()
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            program = Path(scratch, "repro")
            code, output = self._run("sh", folder / "build.sh", program)
            if code:
                return Remark(f"not tried, as it cannot be built here: {_telling_line(output)}")
            return self._remark(*self._repeat(program, folder))

    def _try_script(self) -> Remark:
        code, output = self._repeat(sys.executable, (self._folder / SCRIPT).absolute())
        remark = self._remark(code, output)
        if code not in (0, _NOT_REACHED):
            return remark
        # A script that passes would tell the reader that the bug is gone.
        (self._folder / SCRIPT).unlink()
        why = _telling_line(output) if code else "the call does not fail as torch_npu makes it"
        return Remark(why.removeprefix("ERROR: "), written=False)

    def _repeat(self, *command: str | Path) -> tuple[int, str]:
        """A fault that comes and goes gets as many chances as the case itself did."""
        for _ in range(self._replay.attempts):
            code, output = self._run(*command)
            if code:
                break
        return code, output

    def _remark(self, code: int, output: str) -> Remark:
        if code == 0:
            return Remark("it does NOT show the failure here")
        if (code == _BUG and re.search(r"^(FAIL: |Timeout \()", output, re.MULTILINE)) or (
            code < 0 and self.result.findings[0].kind == "crash"
        ):
            return Remark("it shows the failure here")
        return Remark(f"it cannot run here, and ends with {code}: {_telling_line(output)}")


def _describe_as_torch_npu(saved: SavedCall) -> None:
    for tensor in saved.tensors:
        buffer = tensor.buffer
        storage = (buffer.nbytes // tensor.dtype.itemsize,)
        tensor.buffer = buffer._replace(format=FORMATS[format_tag(len(buffer.shape))], storage=storage)


def _telling_line(output: str) -> str:
    lines = output.strip().splitlines() or ["no output"]
    return printable(next((line for line in lines if re.search(r"error|not found", line, re.I)), lines[-1]))[:300]
