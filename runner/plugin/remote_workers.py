"""What workers on other hosts need. Only this module changes private parts of pytest-xdist, and only for them."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import execnet
import pytest
from xdist import workermanage

UNREACHABLE = (execnet.HostNotFound, execnet.RemoteError, OSError, EOFError)
_XDIST_FOLDER = "pyexecnetcache"


def is_local(spec: Any) -> bool:
    return bool(spec.popen and not spec.via)


def name_of(spec: Any) -> str:
    return f"the worker {spec.id} ({spec.socket or spec.ssh or spec.via or 'on this host'})"


def prepare_remote_workers(
    config: pytest.Config, specs: Sequence[Any], patch: pytest.MonkeyPatch, give_up_host: Callable[[str], None]
) -> None:
    for address, workers in Counter(spec.socket for spec in specs if spec.socket).items():
        if workers > 1:
            advice = f"--px id=host//socket={address} --tx {workers}*popen//via=host"
            raise pytest.UsageError(f"a socket server takes one worker at a time. For more, write: {advice}")
    session: Any = config.pluginmanager.get_plugin("dsession")
    _allow_uncopied_paths(patch)
    _outlive_lost_hosts(session, patch, give_up_host)
    if not config.option.rsyncdir and not config.getini("rsyncdirs"):
        _copy_nothing(session, specs)
    for spec in specs:
        if not is_local(spec) and config.option.only_cases:
            spec.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"


def _allow_uncopied_paths(patch: pytest.MonkeyPatch) -> None:
    """xdist refuses any path that it has not copied. Such a path is taken to be the same on the other host."""
    relative_to_roots = workermanage.make_reltoroot

    def remote_words(roots: Sequence[Path], words: list[str]) -> list[str]:
        translated = list(words)
        for position, word in enumerate(words):
            if os.path.exists(word.partition("::")[0]):  # noqa: PTH110  (never raises)
                with contextlib.suppress(ValueError):
                    (translated[position],) = relative_to_roots(roots, [str(Path.cwd() / word)])
        return translated

    patch.setattr(workermanage, "make_reltoroot", remote_words)


def _outlive_lost_hosts(session: Any, patch: pytest.MonkeyPatch, give_up_host: Callable[[str], None]) -> None:
    """xdist would end the whole run when it cannot replace a worker."""
    replace = session._clone_node

    def replace_if_possible(node: Any) -> None:
        name = name_of(node.gateway.spec)
        try:
            replace(node)
        except UNREACHABLE:
            give_up_host(name)

    patch.setattr(session, "_clone_node", replace_if_possible)


def _copy_nothing(session: Any, specs: Sequence[Any]) -> None:
    """xdist would copy pytest itself into a folder of its own, and opconform is installed on the host anyway."""
    session.nodemanager.roots = []
    for spec in specs:
        if spec.chdir == _XDIST_FOLDER:
            spec.chdir = None
