"""Digests of the files that can change a verdict, for a run's identity and for the cache's keys."""

import uuid
from collections.abc import Sequence
from pathlib import Path

import ml_dtypes
import numpy as np
import xxhash

from ...cases.model import Case
from ...cases.source import Candidate
from ...common.files import package_folder
from ...executors.contract.registry import entries
from ...golden.tensors import torch
from ...reports import identity
from .imports import Imports, Reach

# What judges every operator's values, as patterns under each part of opconform.
_JUDGE = {
    "common": ["**/*.py"],
    "golden": ["**/*.py", "**/*.c"],
    "executors": ["contract/**/*.py", "families/**/*.py", "**/*.json", "**/*.toml", "**/*.csv"],
    "reports": ["results.py"],
    "runner": ["judge/**/*.py", "pipeline/**/*.py", "atk/**/*.py", "ttk/**/*.py", "staging.py", "storages.py"],
}
# What else a verdict depends on. The cache can do without these: it keys on the inputs, and the operator always runs.
_AROUND_THE_JUDGE = {
    "cases": ["**/*.py"],
    "executors": ["**/*.py", "dtypes.txt"],
    "reports": ["known*.py", "*.toml"],
    "runner": ["device/**/*.py", "node/**/*.py", "project.py"],
    "simulator": ["**/*.py", "**/*.c", "**/*.h"],
}
# The libraries, kernels and their descriptions in a custom package.
_CUSTOM_PARTS, _CUSTOM_SUFFIXES = ("op_api/lib", "op_impl"), (".so", ".o", ".json")


def _own_files(patterns: dict[str, list[str]]) -> list[Path]:
    folders = {part: package_folder(part) for part in patterns}
    return [file for part, folder in folders.items() for one in patterns[part] for file in sorted(folder.glob(one))]


class Code:
    """The code as this process loaded it. A file that is edited later must not lend its digest to the old code."""

    def __init__(self, plugins: Sequence[Path]) -> None:
        judge = _own_files(_JUDGE)
        self._imports, self._entries = Imports(set(judge)), entries()
        digest, folders = self._imports.digest, [plugin.parent for plugin in plugins]
        self.identity = {identity.CODE: digest([*judge, *_own_files(_AROUND_THE_JUDGE)])}

        sources = {name: entry.source for name, entry in self._entries.items() if not entry.shipped}
        self._reaches = {source: self._imports.reach([source], folders) for source in set(sources.values())}
        for name, source in sources.items():
            self.identity |= self._of_reach(self._reaches[source], identity.EXECUTOR, name)

        # A module that states no operator, and serves none that does, is loaded for what it changes elsewhere.
        serving = {file for reach in self._reaches.values() for file in reach.files}
        others = self._imports.reach([plugin for plugin in plugins if plugin not in serving], folders)
        if others.files:
            self.identity[identity.PLUGINS] = digest(others.files)
            self.identity |= _if_unfollowed(others, "the plugins")
        self._shared = f"{torch.__version__} {np.__version__} {ml_dtypes.__version__} {digest([*judge, *others.files])}"
        self._shared_is_whole = others.is_whole
        self._of_operator: dict[str, str | None] = {}

    def of_operator(self, op: str) -> str:
        """Of all the code that judges its values. Where that cannot be told, no two answers are the same."""
        if op not in self._of_operator:
            self._of_operator[op] = self._digest_operator(op)
        return self._of_operator[op] or uuid.uuid4().hex

    def _digest_operator(self, op: str) -> str | None:
        if op not in self._entries or not self._shared_is_whole:
            return None
        source = self._entries[op].source
        reach = self._reaches.get(source) or self._imports.reach([source])
        return f"{self._shared} {self._imports.digest(reach.files)}" if reach.is_whole else None

    def of_custom_packages(self, vendors: Sequence[Path]) -> dict[str, str]:
        """A kernel that was built anew is another, whatever its version says."""
        folders = [vendor / part for vendor in vendors for part in _CUSTOM_PARTS]
        files = [file for folder in folders for file in sorted(folder.rglob("*")) if file.suffix in _CUSTOM_SUFFIXES]
        return {identity.CUSTOM_PACKAGES: self._imports.digest(files)} if files else {}

    def of_case_file(self, path: Path, prefix: str, cases: Sequence[Case]) -> dict[str, str]:
        """Its entries in the run's identity. However the file is encoded, the same text gives the same digest."""
        text = Candidate(path, named=True).text.encode()
        if cases and cases[0].data_files:
            text += self._imports.digest(cases[0].data_files).encode()
        digests = {identity.digest_key(identity.CASES, prefix): xxhash.xxh3_128_hexdigest(text)}
        executors = dict.fromkeys(module for case in cases if case.atk for module in case.atk.modules)
        plugins = dict.fromkeys(module for case in cases if case.ttk for module in case.ttk.plugins.modules)
        for kind, modules in ((identity.ATK_EXECUTORS, executors), (identity.TTK_PLUGINS, plugins)):
            if modules:
                digests |= self._of_reach(self._imports.reach(list(modules)), kind, prefix)
        return digests

    def _of_reach(self, reach: Reach, kind: str, subject: str) -> dict[str, str]:
        return {identity.digest_key(kind, subject): self._imports.digest(reach.files)} | _if_unfollowed(reach, subject)


def _if_unfollowed(reach: Reach, subject: str) -> dict[str, str]:
    return {} if reach.is_whole else {identity.digest_key(identity.UNFOLLOWED, subject): "yes"}


# One for the process, like the registry of operators that it describes.
_loaded: Code | None = None


def note_loaded_code(plugins: Sequence[Path]) -> Code:
    """To be called once the user's executors have been loaded."""
    global _loaded
    _loaded = Code(plugins)
    return _loaded


def loaded_code() -> Code:
    return _loaded or note_loaded_code(())
