"""Writes a failure up as a folder that needs no opconform."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2

from ...cases.model import Case, Settled, Step
from ...common.backends import TORCH_NPU
from ...common.errors import UsageError
from ...common.text import printable
from ...executors.contract.expectation import Expectation
from ...golden.layout import FORMATS, format_tag
from ...golden.standards.cann import OURS
from ...reports.results import DIVERGED
from ..judge.seeds import SEED_IGNORED
from ..node.cann_logs import LOGS_FOLDER, log_folder
from ..pipeline.by_executor import is_for_executor
from ..pipeline.by_npu_executor import runs_on_npu
from ..pipeline.trial import usual_timeout
from ..staging import Staged
from . import cpp
from .replay import Replay, calls_of, failing_step
from .saved import SavedCall, demand, save_actual, save_goldens, save_inputs, save_logs, save_old_values, save_refuted
from .tracing import UntraceableError, torch_lines

PROGRAM, SCRIPT = "repro.cpp", "repro.py"
_TEMPLATES = Path(__file__).with_name("templates")
_SUPPORT = ("repro_tensors.h", "repro_calls.h")
# The exit codes of the two programs, beside 0 and a signal.
_BUG, _CANNOT_RUN, _NOT_REACHED = 1, 2, 3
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
        self._require_known_calls()
        self._logs = replay.take_logs()
        self._calls: list[SavedCall] = []
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_TEMPLATES),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        self._templates.filters |= {"printable": printable, "ascii": ascii}

    def _require_known_calls(self) -> None:
        failure, trial = self._failure, self._replay.last_trial
        has_own_call = trial is not None and trial.plan is not None and trial.plan.made is None
        cases = [*failure.cases.of(self._replay.needed), *([] if has_own_call else [failure.case])]
        if any(runs_on_npu(case, failure.settings.backend_info, self._replay.target) for case in cases):
            cause = "an ATK executor makes the calls itself, and only it knows their arguments"
            raise UsageError(f"{failure.result.id} has no bug report: {cause}. To repeat it: {failure.result.rerun}")

    def write(self, check: bool) -> dict[str, Remark]:
        """With `check`, both programs are tried. Raises OSError."""
        self._save_calls()
        self._save_logs()
        nbytes = sum(tensor.buffer.nbytes for call in self._calls for tensor in call.tensors)
        self._timeout = self._failure.settings.timeout or usual_timeout(nbytes)
        self._render(PROGRAM, cpp=cpp)
        self._render("build.sh", operators=dict.fromkeys(call.request.op for call in self._calls))
        (self._folder / "build.sh").chmod(0o755)
        support = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in _SUPPORT)
        (self._folder / "repro_support.h").write_text(support, encoding="utf-8")
        remarks = {PROGRAM: Remark("not tried"), SCRIPT: self._write_script()}
        facts = {name: getattr(self._replay.info, name) for name in _FACTS}
        (self._folder / "environment.json").write_text(json.dumps(facts, indent=2) + "\n")
        if check:
            self._replay.release()
            remarks[PROGRAM] = self._try_program()
            if remarks[SCRIPT].written:
                remarks[SCRIPT] = self._try_script()
        changes = self._replay.differences(self.result)
        # Our own verdict stands beside that of a standard that decides.
        other_standard = self.result.standard is not None and self.result.standard.name == OURS
        self._render(
            "README.md",
            remarks=remarks,
            changes=changes,
            other_standard=other_standard,
            baseline=self._failure.baseline,
            needed=self._replay.needed,
            has=lambda name: (self._folder / name).exists(),
        )
        return remarks

    def _save_calls(self) -> None:
        """The failing call comes first, since staging another would overwrite its outputs."""
        replay, own_number = self._replay, failing_step(self.result)
        failing = self._save_failing_call(f"call{own_number + 1}-" if own_number else "")
        for number, case in enumerate(self._failure.cases.of(replay.needed), 1):
            self._calls += self._save_earlier_case(case, f"case{number}-")
        if own_number:
            self._calls += self._save_earlier_calls(self._failure.case, "", own_number)
        self._calls.append(failing)
        if self._failure.settings.backend_info is TORCH_NPU:
            for call in self._calls:
                _describe_as_torch_npu(call)

    def _save_failing_call(self, prefix: str) -> SavedCall:
        trial = self._replay.last_trial
        assert trial is not None and trial.plan is not None and trial.staged is not None
        saved = save_inputs(self._folder, prefix, trial.staged, self._replay.memory)
        demand(saved, trial.plan.expectation, trial.overrides)
        if trial.golden is not None:
            save_goldens(self._folder, saved, trial.staged, trial.golden)
            is_repeated = self.result.findings[0].pattern == SEED_IGNORED
            save_refuted(self._folder, saved, trial.staged, trial.golden, is_repeated)
        if (baseline := self._failure.baseline) and self.result.findings[0].kind == DIVERGED:
            save_old_values(self._folder, saved, trial.staged, baseline, self._replay.divergence)
        saved.must_write = saved.lacks_golden and self.result.findings[0].kind == "never_written"
        if "values" in self.result.checks or self.result.kept:
            save_actual(self._folder, saved, trial.staged)
        return saved

    def _save_earlier_case(self, case: Case, prefix: str) -> Iterator[SavedCall]:
        replay, settings = self._replay, self._failure.settings
        if case.ttk is None and not is_for_executor(case, settings.backend_info, replay.target):
            yield from self._save_earlier_calls(case, prefix)
            return
        # Only running it shows which call a suite's case makes.
        replay.run(case, settings.seed, fresh=False)
        if (trial := replay.last_trial) and trial.plan and trial.staged:
            yield self._save_earlier_call(prefix, trial.staged, trial.plan.expectation)

    def _save_earlier_calls(self, case: Case, prefix: str, count: int | None = None) -> Iterator[SavedCall]:
        replay = self._replay
        calls = calls_of(case, replay.target, self._failure.settings.seed)[:count]
        for number, (stated, key) in enumerate(calls, 1):
            try:
                step, expectation = replay.as_sent(stated)
            except Settled:
                continue  # the run passed over it too
            yield self._save_earlier_call(f"{prefix}call{number}-", replay.stage(step, key), expectation)

    def _save_earlier_call(self, prefix: str, staged: Staged, expectation: Expectation) -> SavedCall:
        saved = save_inputs(self._folder, prefix, staged, self._replay.memory)
        if not expectation.launches:
            saved.expect = "Answer"
        return saved

    def _save_logs(self) -> None:
        save_logs(self._folder / LOGS_FOLDER / "repeated", self._logs)
        of_the_run = log_folder(self._failure.run, self._failure.result.id)
        if of_the_run.is_dir():
            shutil.copytree(of_the_run, self._folder / LOGS_FOLDER / "run")

    def _write_script(self) -> Remark:
        if not self._calls[-1].launches:
            return Remark("the call is invalid, and torch_npu would launch it if CANN accepted it", written=False)
        calls = [call for call in self._calls if call.launches]
        try:
            bodies = [self._as_torch_lines(call) for call in calls]
        except Settled as settled:
            return Remark(settled.finding.message, written=False)
        except UntraceableError as error:
            return Remark(f"the operator's torch call cannot be written out: {error}", written=False)
        support = (_TEMPLATES / "repro_support.py").read_text(encoding="utf-8")
        self._render(SCRIPT, calls=calls, bodies=bodies, support=support)
        return Remark("not tried")

    def _as_torch_lines(self, call: SavedCall) -> list[str]:
        """Raises Settled where torch_npu cannot make the call, or UntraceableError."""
        if call.op.torch_call is None:
            raise Settled("not_exercised", f"no torch call is known to reach {call.op.name}")
        if call.allocations:
            raise Settled("not_exercised", "its tensors share memory, which the script would not repeat")
        self._replay.as_sent(Step(call.op, call.call, 0), TORCH_NPU)
        return torch_lines(call)

    def _render(self, name: str, **values: object) -> None:
        usual = {
            "calls": self._calls,
            "result": self.result,
            "info": self._replay.info,
            "timeout": self._timeout,
            # aclrtMalloc rounds up to a block, and adds one more on every chip but the 950.
            "spare_block": self._replay.target.product != "950",
        }
        text = self._templates.get_template(f"{name}.j2").render(usual | values)
        with (self._folder / name).open("x", encoding="utf-8") as file:
            file.write(text)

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
            return _CANNOT_RUN, f"ERROR: {error}"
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
        reports_a_failure = code == _BUG and re.search(r"^(FAIL: |Timeout \()", output, re.MULTILINE)
        crashes_too = code < 0 and self.result.findings[0].kind == "crash"
        if reports_a_failure or crashes_too:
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
