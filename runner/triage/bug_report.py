"""Writes a failure up as a folder that needs no opconform."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

from ...cases.model import Settled, Step, data_key
from ...common.backends import TORCH_NPU
from ...common.text import printable
from ...golden.compare import Piece
from ...golden.layout import FORMATS
from ...golden.standards.cann import OURS
from ..device.torch_arguments import format_tag
from ..judge.golden import Golden
from ..pipeline.call import usual_timeout
from ..staging import Staged
from . import cpp
from .replay import Replay, failing_step
from .saved import GoldenPiece, SavedCall, demand, save_actual, save_goldens, save_inputs
from .tracing import UntraceableError, torch_lines

PROGRAM, SCRIPT = "repro.cpp", "repro.py"
_TEMPLATES = Path(__file__).with_name("templates")
# The exit codes of the two programs, beside 0 and a signal.
_BUG, _NOT_REACHED = 1, 3
_START_SECONDS = 300
_FACTS = (
    *("simulated", "sim_faults", "soc", "product", "cann", "driver", "install", "overflow_mode"),
    *("backend", "versions", "environment", "libraries", "opconform", "seed"),
)


@dataclass
class Remark:
    """What is known of one of the two programs."""

    text: str
    written: bool = True


class BugReport:
    """Makes the failure happen again, or raises NotReproducedError."""

    def __init__(self, replay: Replay, folder: Path) -> None:
        self._replay, self._failure, self._folder = replay, replay.failure, folder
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
        self._timeout = self._failure.settings.timeout or usual_timeout(nbytes)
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
        """The failing call comes first, since staging another would overwrite its outputs."""
        last = failing_step(self.result)
        self._calls = [self._save_failing_call(f"call{last + 1}-" if last else "")]
        self._calls[:0] = self._save_earlier_calls(last)
        if self._failure.settings.backend_info is TORCH_NPU:
            for call in self._calls:
                _describe_as_torch_npu(call)

    def _save_failing_call(self, prefix: str) -> SavedCall:
        trial = self._replay.last_trial
        assert trial is not None and trial.plan is not None and trial.staged is not None
        saved = save_inputs(self._folder, prefix, trial.staged, self._replay.memory)
        demand(saved, trial.plan.expectation, trial.overrides)
        if trial.golden is not None:
            save_goldens(self._folder, saved, trial.staged, _golden_pieces(trial.golden, trial.staged))
        if "values" in self.result.checks:
            save_actual(self._folder, saved, trial.staged)
        return saved

    def _save_earlier_calls(self, count: int) -> Iterator[SavedCall]:
        replay, case, seed = self._replay, self._failure.case, self._failure.settings.seed
        for number, stated in enumerate(case.steps(replay.target)[:count] if count else ()):
            try:
                step, expectation = replay.as_sent(stated)
            except Settled:
                continue  # the run passed over it too
            if expectation.launches:
                staged = replay.stage(step, data_key(case.op, case.name, number, seed))
                yield save_inputs(self._folder, f"call{number + 1}-", staged, replay.memory)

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
            self._replay.as_sent(Step(call.op, call.call, 0), TORCH_NPU)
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


def _golden_pieces(golden: Golden, staged: Staged) -> Iterator[GoldenPiece]:
    """An executor may cast or cut a result after the call, and the programs cannot follow it there."""
    for slot, piece in golden.pieces():
        if slot in staged.tensors and len(piece.golden):
            yield GoldenPiece(slot, golden.shapes[slot], piece, golden.tolerances[slot])
    # An empty output has no piece, and its surroundings are checked all the same.
    for slot, shape in golden.shapes.items():
        if slot in staged.tensors and 0 in shape:
            yield GoldenPiece(slot, shape, Piece(0, np.empty(0)), None)


def _describe_as_torch_npu(saved: SavedCall) -> None:
    for tensor in saved.tensors:
        buffer = tensor.buffer
        storage = (buffer.nbytes // tensor.dtype.itemsize,)
        tensor.buffer = buffer._replace(format=FORMATS[format_tag(len(buffer.shape))], storage=storage)


def _telling_line(output: str) -> str:
    lines = output.strip().splitlines() or ["no output"]
    return printable(next((line for line in lines if re.search(r"error|not found", line, re.I)), lines[-1]))[:300]
