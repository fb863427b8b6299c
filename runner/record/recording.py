"""Writes a spool out as a folder of case files, and says what is in it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...common.text import plural, some
from .case_files import CaseFile, Transcription
from .hooks import Catalogue
from .spool import Counts, Latest, Spool

_REASONS_SHOWN = 8


@dataclass(frozen=True)
class Recording:
    files: list[CaseFile]
    last_calls: list[Latest]
    still_running: list[int]  # the processes that outlived the program

    def summary(self, folder: Path) -> Iterator[str]:
        replayable = [file for file in self.files if file.cases]
        calls = plural(sum(len(file.cases) for file in replayable), "distinct call")
        kept = sum(file.launches for file in replayable)
        launches = kept + sum(file.left_out_launches.total() for file in self.files)
        operators = plural(len(replayable), "operator")
        yield f"Recorded {calls} of {operators} in {folder}. They stand for {kept:,} of {_launches(launches)}."
        yield from self._left_out_lines()
        yield from self._last_call_lines()
        if self.still_running:
            pids = some(map(str, self.still_running))
            yield f"Processes of the program are still running ({pids}). Their later calls are not recorded."

    def _left_out_lines(self) -> Iterator[str]:
        launches: Counter[str] = Counter()
        operators = defaultdict(list)
        for file in self.files:
            for why, count in file.left_out_launches.items():
                launches[why] += count
                operators[why].append(file.op)
        for why, count in launches.most_common(_REASONS_SHOWN):
            yield f"Left out, {_launches(count)} of {some(operators[why])}: {why}."
        if len(launches) > _REASONS_SHOWN:
            yield f'The files give {plural(len(launches) - _REASONS_SHOWN, "more reason")} under "left_out".'

    def _last_call_lines(self) -> Iterator[str]:
        for op in dict.fromkeys(last.op for last in self.last_calls):
            cases = [case for file in self.files if file.op == op for case in file.cases]
            ids = [f"{op}/{case['id']}" for case in cases if case.get("last")]
            what = f'{some(ids)}, which is marked "last"' if ids else f"one of {op}, which is not among the cases"
            yield f"The last call of a process that failed or was killed is {what}."


def _launches(count: int) -> str:
    return f"{count:,} launch" if count == 1 else f"{count:,} launches"


def write_recording(spool: Spool, catalogue: Catalogue, folder: Path, note: str, has_failed: bool) -> Recording:
    counts, kept = spool.tallies()
    processes = sorted(spool.latest_calls(), key=lambda latest: latest.tick)
    running = [latest.pid for latest in processes if not latest.has_exited and _is_running(latest.pid)]
    last_calls = _last_calls([latest for latest in processes if latest.pid not in running], has_failed)
    files = []
    for op in sorted({*counts, *(last.op for last in last_calls)}):
        own_counts = counts.get(op, Counts())
        if prototype := catalogue.prototypes.get(op):
            own_last = [last for last in last_calls if last.op == op]
            file = Transcription(prototype, spool, folder).case_file(own_counts, kept[op], own_last)
        else:
            file = CaseFile(op)
            file.leave_out(catalogue.why_only_counted(op), own_counts.launches)
        if file.cases or file.left_out_launches:
            (folder / f"{op}.json").write_text(file.text(note), encoding="utf-8")
            files.append(file)
    return Recording(files, last_calls, running)


def _last_calls(processes: list[Latest], has_failed: bool) -> list[Latest]:
    """Those of the processes that were killed. A kernel's fault often kills none, and ends in an error message."""
    killed = [latest for latest in processes if latest.op and not latest.has_exited]
    if killed or not has_failed:
        return killed
    return processes[-1:]


def _is_running(pid: int) -> bool:
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        return False
    return b"State:\tZ" not in status
