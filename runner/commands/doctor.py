"""`opconform doctor`: tells a broken node from a failing test, and says what to do about each problem."""

import argparse
import contextlib
import os
import re
import shutil
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from ...common.backends import TORCH_NPU
from ...common.text import plural
from ...golden.targets import identify, release_text
from ...reports.text_table import text_table
from ...simulator.link_stubs import symbols
from ..device.install import META_LIBRARY, RUNTIME_LIBRARIES, Install, driver_root, driver_version, is_stub
from ..device.protocol import Hello, NodeError
from ..node.card import Cards, plain_cards, setup_for
from ..node.choose import Node, choose_node
from ..node.free_memory import available_memory
from ..node.health import TIMEOUT, Checkup, check_card
from ..options import Settings, add_options, duration

OK, WARNING, PROBLEM = "ok", "warning", "PROBLEM"
_BROKEN = 4
_PHASE_ONE = re.compile(r"(\w+)GetWorkspaceSize")
_LITTLE_DISK, _LITTLE_MEMORY = 1 << 30, 2 << 30
_FLAGS = ("--backend", "--device", "--simulate", "--no-simulate", "--sim-soc", "--sim-cann", "--sim-fault")
_CARD_ADVICE = "Look at it with `npu-smi info`. Until it is reset or replaced, take it off ASCEND_RT_VISIBLE_DEVICES."


class Line(NamedTuple):
    level: str
    subject: str
    text: str
    advice: str = ""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument, _FLAGS)
    parser.add_argument("--timeout", type=duration, metavar="SECONDS", help=f"for a launch; {TIMEOUT:g} by default")


def main(args: argparse.Namespace) -> int:
    settings = Settings.from_options(args, Path.cwd())
    node: Node | None = None
    try:
        node = choose_node(settings)
    except NodeError as error:
        lines = [Line(PROBLEM, "CANN", str(error))]
    else:
        lines = list(_node_lines(node, settings))
    lines += [*_torch_lines(settings, node), *_host_lines()]
    rows = [row for line in dict.fromkeys(lines) for row in _rows(line)]
    print(*text_table(rows, text_columns=3), sep="\n", end="\n\n")
    if problems := sum(line.level == PROBLEM for line in lines):
        print(f"The node is broken: {plural(problems, 'problem')}.")
        return _BROKEN
    print("The simulator works. No NPU was checked." if node and node.simulated else "The node is healthy.")
    return 0


def _rows(line: Line) -> list[tuple[str, str, str]]:
    first, *more = f"{line.text}\n{line.advice}".strip().split("\n")
    return [(line.level, line.subject, first), *(("", "", text) for text in more)]


def _node_lines(node: Node, settings: Settings) -> Iterator[Line]:
    if (install := node.install) is None:
        return
    where = f"{install.version() or 'with no version file'} in {install.root}"
    yield Line(OK, "CANN", f"{where}, SIMULATED on the CPU" if node.simulated else where)
    yield from _install_lines(install)
    timeout = settings.timeout or TIMEOUT
    with contextlib.closing(plain_cards(node.environment)) as cards:
        try:
            cards.hello()
        except NodeError as error:
            # If it is the cards that failed, each gets its own line.
            if not cards.left_out:
                yield from _driver_lines(None)
                yield Line(PROBLEM, "libraries", str(error))
                return
    with ThreadPoolExecutor(cards.count) as pool:
        found = list(pool.map(lambda card: _examine(card, node, timeout), range(cards.count)))
    hello = next((hello for hello, _ in found if hello), None)
    if not node.simulated:
        yield from _driver_lines(hello)
    if hello is not None:
        names = ", ".join(path.name for path in install.operator_libraries()) or "custom packages only"
        yield Line(OK, "libraries", f"all from this install, and no link-only stub; operators from {names}")
        yield from (Line(WARNING, "libraries", note) for note in hello.notes)
        yield from _overlap_lines(install)
        yield from _contract_lines(hello)
    yield from _visibility_lines(cards.count)
    for card, (_, checkup) in enumerate(found):
        yield _card_line(cards.name(card), checkup)


def _overlap_lines(install: Install) -> Iterator[Line]:
    """The operators that two built-in libraries define."""
    first_library: dict[str, str] = {}
    overlaps: dict[tuple[str, str], list[str]] = {}
    for library in install.repository_libraries():
        for op in _operators_in(library):
            if first_library.setdefault(op, library.name) != library.name:
                overlaps.setdefault((first_library[op], library.name), []).append(op)
    for (used, hidden), ops in overlaps.items():
        advice = f"Runs test {used}, as CANN would choose. torch_npu takes whichever its folder lists first."
        yield Line(WARNING, "libraries", f"{used} and {hidden} both define {', '.join(ops)}", advice)


def _operators_in(library: Path) -> list[str]:
    # One that cannot be read cannot be loaded either, and has been named for that.
    with contextlib.suppress(OSError, struct.error):
        return sorted(found[1] for name in symbols(library, defined=True) if (found := _PHASE_ONE.fullmatch(name)))
    return []


def _examine(card: int, node: Node, timeout: float) -> tuple[Hello | None, Checkup]:
    hello = None
    with contextlib.closing(plain_cards(node.environment, card)) as cards:
        try:
            hello = cards.start().hello()
            return hello, check_card(cards.start, cards.arena, timeout=timeout)
        except NodeError as error:
            return hello, Checkup("broken", str(error))


def _card_line(name: str, checkup: Checkup) -> Line:
    if checkup.state == "well":
        return Line(OK, name, checkup.detail)
    if checkup.state != "untried":
        return Line(PROBLEM, name, checkup.detail, _CARD_ADVICE)
    if checkup.detail:
        return Line(PROBLEM, name, checkup.detail, "Install CANN's operator package (its kernels) for this SoC.")
    return Line(WARNING, name, "its memory works, but the install has none of the operators of the trivial launch")


def _install_lines(install: Install) -> Iterator[Line]:
    other = Install(install.opp.resolve().parent, {}).find(META_LIBRARY)
    if other and not other.samefile(install.require(META_LIBRARY)):
        text = f"ASCEND_OPP_PATH is {install.opp}, so the kernels come from another install than {install.root}"
        yield Line(PROBLEM, "kernels", text, "Open a new shell, and source the set_env.sh of only one.")
    runtime = install.version()
    for package, version in install.package_versions().items():
        if runtime and version.split(".")[:2] != runtime.split(".")[:2]:
            advice = "Install the operator packages of the runtime's release."
            yield Line(WARNING, "kernels", f"{package} is {version}, and the runtime is {runtime}", advice)
    for folder in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")):
        stubs = (Path(folder, name) for name in (*RUNTIME_LIBRARIES, META_LIBRARY))
        if any(is_stub(stub) and os.path.exists(stub) for stub in stubs):  # noqa: PTH110  (never raises)
            advice = "CANN's set_env.sh adds it when it finds no driver. Take it off, or other programs may load them."
            yield Line(WARNING, "stubs", f"{folder} is on LD_LIBRARY_PATH, and holds link-only stubs", advice)
    for position, vendor in enumerate(install.vendors(), 1):
        if os.path.isdir(vendor):  # noqa: PTH112  (never raises)
            yield Line(OK, f"custom package {position}", str(vendor))
        else:
            advice = "Take it off ASCEND_CUSTOM_OPP_PATH or vendors/config.ini, or install it."
            yield Line(WARNING, f"custom package {position}", f"{vendor} does not exist", advice)


def _driver_lines(hello: Hello | None) -> Iterator[Line]:
    works = hello is not None
    version = (hello and hello.driver) or driver_version()
    closed = [str(path) for path in sorted(Path("/dev").glob("davinci*")) if not os.access(path, os.R_OK | os.W_OK)]
    if closed and not works:
        yield Line(PROBLEM, "driver", f"this user may not open {closed[0]}", "Join its group, usually HwHiAiUser.")
    elif version:
        yield Line(OK, "driver", version)
    else:
        advice = "" if works else "Install it. A container needs that folder and /dev/davinci* mounted."
        yield Line(WARNING, "driver", f"no version was found in {driver_root()}", advice)


def _contract_lines(hello: Hello) -> Iterator[Line]:
    target = identify(hello.soc, hello.cann, hello.saturates, hello.platform)
    if target.product_known:
        yield Line(OK, "SoC", f"{hello.soc} ({target.product}), {plural(hello.cards, 'card')}")
    else:
        yield Line(
            WARNING, "SoC", f"{hello.soc or 'its name'} is unknown, so runs use the contract of {target.product}"
        )
    if not target.release_known:
        nearest = release_text(target.release)
        yield Line(WARNING, "release", f"{hello.cann or 'it'} is unknown, so runs use the contract of {nearest}")


def _visibility_lines(cards: int) -> Iterator[Line]:
    visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    if visible and len(re.findall(r"\d+", visible)) != cards:
        text = f"ASCEND_RT_VISIBLE_DEVICES={visible} gives {plural(cards, 'card')}"
        yield Line(
            WARNING, "cards", text, "CANN stops reading at a space or a wrong id. Write rising ids, as in 0,2,5."
        )


def _installed(package: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=package)), None)


def pairing_line(torch: str, torch_npu: str | None, needed: bool) -> Line:
    """torch_npu X.Y.Z goes with torch X.Y.Z, whatever follows either."""
    release, its_release = (".".join(re.findall(r"\d+", version or "")[:3]) for version in (torch, torch_npu))
    advice = f"pip install 'torch_npu=={release}.*'"
    if torch_npu is None:
        text = "not installed; only --backend torch_npu needs it"
        return Line(PROBLEM, "torch_npu", text, advice) if needed else Line(OK, "torch_npu", text)
    if release == its_release:
        return Line(OK, "torch_npu", f"{torch_npu}, which goes with this torch")
    text = f"{torch_npu} goes with torch {its_release}, and this is torch {torch}"
    return Line(PROBLEM if needed else WARNING, "torch_npu", text, advice)


def _torch_lines(settings: Settings, node: Node | None) -> Iterator[Line]:
    try:
        from ...golden.tensors import torch
    except Exception as error:
        yield Line(PROBLEM, "torch", f"it cannot be imported: {error}", "Goldens need it. Install it afresh.")
        return
    yield Line(OK, "torch", torch.__version__)
    backend = settings.backend_info
    pairing = pairing_line(torch.__version__, _installed("torch_npu"), needed=backend.package == TORCH_NPU.package)
    yield pairing
    if node is not None and backend.through_torch and pairing.level != PROBLEM:
        yield from _backend_lines(settings, node)


def _backend_lines(settings: Settings, node: Node) -> Iterator[Line]:
    try:
        with contextlib.closing(Cards(setup_for(settings), node.environment)) as cards:
            hello = cards.hello()
    except NodeError as error:
        yield Line(PROBLEM, "back end", str(error))
        return
    yield Line(OK, "back end", f"{settings.backend} starts")
    if node.install is not None:
        yield from (Line(WARNING, "libraries", note) for note in hello.notes)


def _host_lines() -> Iterator[Line]:
    memory, disk = available_memory(), shutil.disk_usage(Path.cwd()).free
    level, advice = (WARNING, "Larger cases will be skipped.") if memory < _LITTLE_MEMORY else (OK, "")
    yield Line(level, "host memory", f"{memory / 2**30:,.1f} GiB free", advice)
    level, advice = (WARNING, "Make room, or choose another disk with --out.") if disk < _LITTLE_DISK else (OK, "")
    yield Line(level, "disk", f"{disk / 2**30:,.1f} GiB free in {Path.cwd()}", advice)
