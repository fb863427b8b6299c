"""`opconform record`: runs a program, and writes each distinct aclnn call that it makes as a case."""

import argparse
import contextlib
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...common.errors import UsageError
from ..device.install import Install
from ..device.protocol import NodeError
from ..node.choose import Node, choose_node
from ..options import Settings, add_options, at_least, size
from ..record.hooks import Catalogue
from ..record.library import recording_library
from ..record.program import Program, end_as, preloading
from ..record.recording import Recording, write_recording
from ..record.spool import Limits, Spool

_FLAGS = ("--simulate", "--no-simulate", "--sim-soc", "--sim-cann", "--sim-fault")
_CLAIM = ".recording"
_NOTHING = """Nothing was recorded: the program launched no aclnn operator that could be seen.
That happens if it ran on the CPU, or only through ATB or Triton, or was handed to a container or another machine."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "opconform record --out DIR [options] -- COMMAND ..."
    add = parser.add_argument
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program, with its own arguments")
    add("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder for the case files")
    add("--keep-data", action="store_true", help="keep floats and weights exactly too, and not as statistics")
    calls = f"the most cases for one operator; {Limits.calls} by default"
    add("--max-calls", type=at_least(1), default=Limits.calls, metavar="N", help=calls)
    disk = f"the most that calls and their data may take; {Limits.disk >> 30}G by default"
    add("--max-disk", type=size, default=Limits.disk, metavar="SIZE", help=disk)
    add("--cache-dir", type=Path, metavar="DIR", help="where the built library is kept; by default the user's cache")
    add_options(add, _FLAGS)


def main(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise UsageError("name the program to record, as in: opconform record --out my-model -- python serve.py")
    limits = Limits(args.max_calls, min(args.max_disk, sys.maxsize), args.keep_data)
    node = _node(Settings.from_options(args, Path.cwd()))
    install = node.install
    assert install is not None
    program = Program(command)
    with _claimed(args.out):
        catalogue = _catalogue(install)
        library = recording_library(catalogue.source_text(), args.cache_dir)
        with program.taking_our_signals(), _spool(limits) as spool:
            # On a real node the program gets the user's environment, and not the one that we complete for `run`.
            environment = node.environment if node.simulated else os.environ
            status = program.run(preloading(environment, library, spool.folder))
            recording = write_recording(spool, catalogue, args.out, _origin(node, install), has_failed=status != 0)
    # The terminal may be gone by now.
    with contextlib.suppress(OSError):
        print(*_closing_lines(recording, args.out, node), sep="\n", file=sys.stderr, flush=True)
    return end_as(status)


def _node(settings: Settings) -> Node:
    try:
        return choose_node(settings)
    except NodeError as error:
        raise UsageError(str(error)) from None


def _catalogue(install: Install) -> Catalogue:
    catalogue = Catalogue.of(install)
    if not catalogue.prototypes:
        raise UsageError(
            f"{install.root} has no operator headers (include/aclnnop/aclnn_*.h), and recording needs them. "
            "A run-only install leaves them out: install CANN's development files."
        )
    return catalogue


@contextlib.contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Two recordings are never mixed, even if they start at once. A folder of our making goes if it stays empty."""
    try:
        is_ours = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise FileExistsError
        (folder / _CLAIM).touch(exist_ok=False)
    except FileExistsError:
        raise UsageError(f"--out {folder} exists and is not an empty folder. Choose another, or remove it.") from None
    except OSError as error:
        raise UsageError(f"--out {folder} cannot be written: {error.strerror}.") from None
    try:
        yield
    except OSError as error:
        raise UsageError(f"the recording cannot be written: {error}.") from None
    finally:
        with contextlib.suppress(OSError):
            (folder / _CLAIM).unlink()
            if is_ours:
                folder.rmdir()


@contextlib.contextmanager
def _spool(limits: Limits) -> Iterator[Spool]:
    """It holds samples of the weights, so it is private and lies outside the recording."""
    with tempfile.TemporaryDirectory(prefix="opconform-record-", ignore_cleanup_errors=True) as folder:
        yield Spool(Path(folder).absolute(), limits)


def _origin(node: Node, install: Install) -> str:
    where = "the simulator of CANN" if node.simulated else "CANN"
    return f"Recorded on {where} {install.version() or 'of unknown version'}"


def _closing_lines(recording: Recording, folder: Path, node: Node) -> Iterator[str]:
    if node.simulated:
        yield "SIMULATED: the program ran against the CPU simulator, and on no NPU."
    if not recording.files:
        yield _NOTHING
        return
    yield from recording.summary(folder)
    if any(file.cases for file in recording.files):
        yield f"Replay them with: opconform run {shlex.quote(str(folder))} --out=before"
