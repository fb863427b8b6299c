"""What can be learnt of an executor's file without running it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ...common.errors import UsageError
from ...common.files import read_python

_IMPORTS_ATK = re.compile(r"^[ \t]*(?:from|import)[ \t]+atk\b", re.MULTILINE)
_IMPORTS_OPCONFORM = re.compile(r"^(?:from|import) opconform\b", re.MULTILINE)
_REGISTERED = re.compile(r"""\bregister\(\s*(?:name\s*=\s*)?["']([^"'\n]+)["']""")
_DTYPES = re.compile(r"""\bDATATYPE_REGISTRY\.register\(\s*["']([^"'\n]+)["']""")
# ATK gives the rank and the number of ranks only to the executors of its distributed back end.
_ASKS_FOR_RANK = re.compile(r"^[^#\n]*\.dist_task_info\b", re.MULTILINE)
_QUOTED = re.compile(r"""["']([\w.-]+)["']""")
_CASE_FILE_PREFIX = re.compile(r"^(?:\w*?_)??(?:atk|all)_")
_EXECUTOR_PREFIX = re.compile(r"^(?:executor|execute|function)_")
_HEEDS_DEVICE = re.compile(r"""["']npu\b|\.npu\(|torch_npu\.|(?<!self)\.device\b""")
_MAX_BYTES = 16 << 20


@dataclass(frozen=True)
class ExecutorFile:
    path: Path
    subject: str  # "foo" for executor_aclnnFoo.py
    registered: frozenset[str]
    quoted: frozenset[str]  # a name may reach `register` through a variable
    dtypes: frozenset[str]  # those whose values it makes itself
    is_distributed: bool
    heeds_device: bool  # it speaks of the NPU, or asks where a tensor lies

    def is_named_for(self, subject: str) -> bool:
        """atk_Foo.json and atk_Foo_large.json both belong to executor_Foo.py."""
        return f"{subject}_".startswith(f"{self.subject}_")

    def has_own_case_file(self) -> bool:
        return any(subject_of_case_file(file) == self.subject for file in self.path.parent.glob("*.json"))


def subject_of_case_file(file: Path) -> str:
    return _subject(file, _CASE_FILE_PREFIX)


def executors_among(paths: Iterable[Path]) -> list[ExecutorFile]:
    found = []
    for path in paths:
        try:
            status = path.stat()
            is_source = path.is_file() and 0 < status.st_size < _MAX_BYTES
            if is_source and (executor := _scan(path, (status.st_mtime_ns, status.st_size))):
                found.append(executor)
        except (OSError, UsageError):
            # It may be any Python file. A case that lacks its executor says so.
            continue
    return found


@cache
def _scan(path: Path, version: tuple[int, int]) -> ExecutorFile | None:
    """`version` keeps the cache from answering for a file that has changed."""
    source = read_python(path)
    # One that is named as an executor may leave the registering to a module that it imports.
    is_for_atk = _IMPORTS_ATK.search(source) or path.stem.startswith("executor_")
    if not is_for_atk or _IMPORTS_OPCONFORM.search(source):
        return None
    registered, quoted = frozenset(_REGISTERED.findall(source)), frozenset(_QUOTED.findall(source))
    dtypes = frozenset(_DTYPES.findall(source))
    is_distributed = "dist_task_info" in source and bool(_ASKS_FOR_RANK.search(source))
    subject, heeds_device = _subject(path, _EXECUTOR_PREFIX), bool(_HEEDS_DEVICE.search(source))
    return ExecutorFile(path, subject, registered, quoted, dtypes, is_distributed, heeds_device)


def _subject(file: Path, prefix: re.Pattern[str]) -> str:
    return prefix.sub("", file.stem.lower()).removeprefix("aclnn").lstrip("_")
