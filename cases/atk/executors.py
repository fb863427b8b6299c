"""Which executor modules serve a case file. They are only read here, never run."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import CaseFileError, shown
from .model import BUILT_IN_CALLER, BUILT_IN_GOLDENS

_IMPORTS_ATK = re.compile(r"^[ \t]*(?:from|import)[ \t]+atk\b", re.MULTILINE)
_REGISTERED = re.compile(r"""\bregister\(\s*(?:name\s*=\s*)?["']([^"'\n]+)["']""")
_QUOTED = re.compile(r"""["']([\w.-]+)["']""")
_FILE_PREFIX = re.compile(r"^(?:\w*?_)??(?:atk|all)_")
_MODULE_PREFIX = re.compile(r"^(?:executor|execute|function)_")
_MAX_BYTES = 16 << 20


@dataclass(frozen=True)
class _Module:
    path: Path
    subject: str
    registered: frozenset[str]
    quoted: frozenset[str]  # a name may reach `register` through a variable


_read: dict[tuple[Path, int, int], _Module | None] = {}


def _module(path: Path) -> _Module | None:
    try:
        status = path.stat()
        key = (path, status.st_mtime_ns, status.st_size)
        if key not in _read:
            text = path.read_text("utf-8-sig", "replace") if path.is_file() and status.st_size < _MAX_BYTES else ""
            names = (frozenset(pattern.findall(text)) for pattern in (_REGISTERED, _QUOTED))
            # One that is named as an executor may leave the registering to a module that it imports.
            is_executor = _IMPORTS_ATK.search(text) or (text and path.stem.startswith("executor_"))
            is_executor = is_executor and not re.search(r"^(?:from|import) opconform\b", text, re.MULTILINE)
            _read[key] = _Module(path, _subject(_MODULE_PREFIX, path.stem), *names) if is_executor else None
    except OSError:
        return None
    return _read[key]


def _subject(prefix: re.Pattern[str], stem: str) -> str:
    return prefix.sub("", stem.lower()).removeprefix("aclnn").lstrip("_")


def _modules(paths: Iterable[Path]) -> list[_Module]:
    return [module for path in paths if (module := _module(path))]


class Executors:
    """A file named with --plugin comes first, then the case file's own folder, then folders named with --plugin."""

    def __init__(self, file: Path, plugins: Sequence[Path]) -> None:
        self._subject = _subject(_FILE_PREFIX, file.stem)
        self._named = _modules(path for path in reversed(plugins) if not path.is_dir())
        self._beside = _modules(sorted(file.absolute().parent.glob("*.py")))
        self._elsewhere = _modules(found for path in plugins if path.is_dir() for found in sorted(path.rglob("*.py")))
        self._found: dict[tuple[str, ...], tuple[Path, ...]] = {}

    def serving(self, *names: str) -> tuple[Path, ...]:
        """For a case that refers to these registered names, the golden's first. In the order of loading."""
        if names not in self._found:
            self._found[names] = tuple(module.path for module in reversed(self._choose(names)))
        return self._found[names]

    def _choose(self, names: tuple[str, ...]) -> list[_Module]:
        own = self._own(self._beside) or self._own(self._elsewhere)
        if len(own) > 1:
            own = [module for module in own if names[0] in module.quoted] or own
        chosen = [module for module in self._named if module.registered & set(names) or self._own([module])]
        chosen += own if len({module.path.parent for module in own}) == 1 else []
        for name in names:
            if any(name in module.registered for module in chosen):
                continue
            if name in (*BUILT_IN_GOLDENS, BUILT_IN_CALLER):
                # The one module of a folder may change the default, whatever it is called.
                alone = self._beside if len(self._beside) == 1 else []
                chosen += [module for module in alone if name in module.registered and self._is_untied(module)]
            elif not any(name in module.quoted for module in chosen) or name == names[0]:
                chosen += self._registering(name, guess=name == names[0] and not chosen)
        return list(dict.fromkeys(chosen))

    def _own(self, modules: Sequence[_Module]) -> list[_Module]:
        """atk_Foo.json and atk_Foo_large.json both belong to executor_Foo.py."""
        related = [module for module in modules if f"{self._subject}_".startswith(f"{module.subject}_")]
        longest = max((len(module.subject) for module in related), default=0)
        return [module for module in related if len(module.subject) == longest]

    @staticmethod
    def _is_untied(module: _Module) -> bool:
        return all(_subject(_FILE_PREFIX, file.stem) != module.subject for file in module.path.parent.glob("*.json"))

    def _registering(self, name: str, guess: bool) -> list[_Module]:
        for modules in (self._beside, self._elsewhere):
            found = [module for module in modules if name in module.registered]
            if len(found) > 1 and guess:
                paths = " and ".join(str(module.path) for module in found[:2])
                raise CaseFileError(f"{paths} both register {shown(name)}. Name the right one with --plugin.")
            if found:
                return found if len(found) == 1 else []
        if not guess:
            return []
        candidates = [*self._named, *self._beside]
        computing = [module for module in self._named if not module.registered]
        return [module for module in candidates if name in module.quoted][:1] or computing
