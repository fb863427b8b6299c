"""Turns what the spool has of one operator into its case file. Every launch ends up in a case or under `left_out`."""

import json
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ...cases.errors import CaseFileError
from ...cases.native.keys import FORMAT
from ...cases.native.load import load_native
from ...cases.selection import Selection
from ...executors.contract.prototype import Prototype
from .calls import LeftOut, Operand, RecordedCall, read_call
from .choice import Candidate, by_merit
from .contents import NO_ROOM, Contents
from .spool import After, Before, Counts, Kept, Latest, Spool
from .writes import is_pure_output, may_be_pure_output, seen_written, was_filled, written_names

_UNPLANNED = "its first phase was not seen, so its arguments are not known"


@dataclass
class CaseFile:
    op: str
    prototype: Prototype | None = None
    cases: list[dict[str, Any]] = field(default_factory=list)
    left_out_launches: Counter[str] = field(default_factory=Counter)  # by reason
    left_out_calls: Counter[str] = field(default_factory=Counter)  # where their number is known

    @property
    def launches(self) -> int:
        """Of the cases."""
        return sum(case["launches"] for case in self.cases)

    def leave_out(self, why: str, launches: int, calls: int = 0) -> None:
        if launches or calls:
            self.left_out_launches[why] += launches
            self.left_out_calls[why] += calls

    def head(self) -> dict[str, Any]:
        head: dict[str, Any] = {"format": FORMAT, "op": self.op}
        if self.prototype:
            parameters = [f"const {each}" if each.const else str(each) for each in self.prototype.parameters]
            head["prototype"] = f"{self.op}({', '.join(parameters)})"
        return head

    def text(self, note: str) -> str:
        """A line for each argument."""
        fields = [f" {_json(key)}: {_json(value)}" for key, value in (self.head() | {"note": note}).items()]
        if self.left_out_launches:
            fields.append(' "left_out": [\n' + ",\n".join(map(self._left_out_text, self.left_out_launches)) + "]")
        if self.cases:
            fields.append(' "cases": [\n' + ",\n".join(map(_case_text, self.cases)) + "]")
        return "{\n" + ",\n".join(fields) + "\n}\n"

    def _left_out_text(self, why: str) -> str:
        calls = {"calls": self.left_out_calls[why]} if self.left_out_calls[why] else {}
        return "  " + _json({"why": why, **calls, "launches": self.left_out_launches[why]})


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _case_text(case: dict[str, Any]) -> str:
    opening = _json({key: value for key, value in case.items() if key != "args"}).removesuffix("}")
    arguments = ",\n".join(f"    {_json(name)}: {_json(value)}" for name, value in case["args"].items())
    return f'  {opening}, "args": {{\n{arguments}}}}}'


class Transcription:
    """Of one operator. Data files are written into `folder` along the way."""

    def __init__(self, prototype: Prototype, spool: Spool, folder: Path) -> None:
        self._prototype, self._spool, self._folder = prototype, spool, folder
        self._file = CaseFile(prototype.name, prototype)
        self._seen_written: set[str] = set()

    def case_file(self, counts: Counts, kept: list[Kept], last_calls: list[Latest]) -> CaseFile:
        file, limit = self._file, self._spool.limits.calls
        over_the_limit = f"the operator has more distinct calls than --max-calls={limit}"
        candidates = self._candidates(kept, last_calls)
        for call, key, _, _ in candidates:
            if (after := self._spool.after(key)) is not None:
                self._seen_written |= seen_written(call, after)
        for candidate in by_merit(candidates):
            try:
                if len(file.cases) >= limit:
                    raise LeftOut(over_the_limit)
                file.cases.append(self._case(candidate))
            except LeftOut as why:
                file.leave_out(str(why), candidate.launches, calls=1)
        file.cases.sort(key=lambda case: (-case["launches"], case["id"]))

        file.leave_out(_UNPLANNED, counts.unplanned_launches)
        why_not_kept = over_the_limit if counts.calls > limit else NO_ROOM
        launches = counts.launches - file.launches - file.left_out_launches.total()
        calls = counts.calls - len(file.cases) - file.left_out_calls.total()
        if launches > 0:
            file.leave_out(why_not_kept, launches, max(calls, 0))
        if counts.has_uncounted_calls:
            del file.left_out_calls[why_not_kept]
        return file

    def _candidates(self, kept: list[Kept], last_calls: list[Latest]) -> list[Candidate]:
        """A last call is one even if it was over the limit, was refused, or never got to its launch."""
        found: dict[str, Candidate] = {}
        for key, words, launches in kept:
            try:
                call = read_call(self._prototype, words)
            except LeftOut as why:
                self._file.leave_out(str(why), launches, calls=1)
                continue
            if twin := found.get(call.id):
                launches += twin.launches
                if call.refusal:  # once, and taken another time
                    call, key = twin.call, twin.key
            found[call.id] = Candidate(call, key, launches)
        for last in last_calls:
            if unkept := self._last_call(last):
                found[unkept.call.id] = found.get(unkept.call.id, unkept)._replace(is_last=True)
        return list(found.values())

    def _last_call(self, last: Latest) -> Candidate | None:
        if not last.words:
            return None
        try:
            call = read_call(self._prototype, last.words)
        except LeftOut:
            return None
        return Candidate(replace(call, refusal=last.refusal), last.key, last.launches)

    def _case(self, candidate: Candidate) -> dict[str, Any]:
        """Raises LeftOut."""
        call = candidate.call
        case: dict[str, Any] = {"id": call.id, "launches": candidate.launches}
        if candidate.is_last:
            case["last"] = True
        if call.refusal and not candidate.is_last:
            raise LeftOut(f"CANN refused it with the status {call.refusal}")
        if call.refusal:
            case["expect"] = {"status": call.refusal}
        case["writes"] = written_names(call, self._seen_written)
        before, after = self._spool.before(candidate.key), self._spool.after(candidate.key)
        if before is None and self._spool.had_no_room_for(candidate.key):
            raise LeftOut(NO_ROOM)
        contents = Contents(self._spool.limits.keep_data)
        data = [
            _data(candidate, operand, contents, held, change)
            for operand, held, change in zip_longest(call.operands, before or (), after or ())
        ]
        _fill_fresh_caches(call, data, after or [])
        if before is None:
            case["note"] = "its tensors were not read, so their data is made up"
        elif after is None:
            case["note"] = "its launch did not end well when it was recorded"
        elif contents.lacked_room:
            case["note"] = "some of its data did not fit within --max-disk, and is given as statistics"
        case["args"] = call.arguments(data)
        self._check(case, contents.save(self._folder))
        return case

    def _check(self, case: dict[str, Any], new_files: list[Path]) -> None:
        """One call that does not load must not take its operator's file with it."""
        try:
            load_native(self._file.head() | {"cases": [case]}, Selection(), self._folder)
        except CaseFileError as error:
            for path in new_files:
                path.unlink()
            cause = str(error).removeprefix(f'case "{case["id"]}": ')
            raise LeftOut(f"a case file cannot state it: {cause}") from None


def _data(
    candidate: Candidate, operand: Operand, contents: Contents, before: Before | None, after: After | None
) -> dict[str, Any]:
    call = candidate.call
    if operand.parameter.name in call.aliases:
        return {}
    if is_pure_output(call, operand, after):
        gets_poison = was_filled(operand, after) or call.shares_memory(operand)
        return {} if gets_poison else {"fill": 0}
    if before is None and candidate.is_last and not operand.dtype.is_inexact:
        return {"fill": 0}  # rather than lose the call that matters most
    return contents.data_of(operand, before, may_be_pure_output(call, operand, after))


def _fill_fresh_caches(call: RecordedCall, data: list[dict[str, Any]], after: list[After]) -> None:
    """A cache is all zeros at its first launch, which would hide an operator that clears what it must leave alone.

    It gets the statistics of a tensor that may be written into it, so that neither drowns the other.
    """
    for place, (operand, seen) in enumerate(zip(call.operands, after, strict=False)):
        is_partly_written = seen.has_changed and not was_filled(operand, seen)
        if not is_partly_written or data[place] != {"fill": 0} or not operand.dtype.is_inexact:
            continue
        alike = (keys for other, keys in zip(call.operands, data, strict=True) if other.dtype is operand.dtype)
        data[place] = next((keys for keys in alike if "normal" in keys), data[place])
