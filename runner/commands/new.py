"""`opconform new`: an executor and a case file to start from, written from an operator's header."""

import argparse
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from ...common.errors import UsageError
from ...common.text import read_text, suggest
from ..options import Settings, add_options, find_root

if TYPE_CHECKING:
    from ...executors.contract.prototype import Prototype

_LARGEST_HEADER = 16 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="OPERATOR", help="such as aclnnFoo")
    parser.add_argument("--header", metavar="FILE", help="read this header instead of the installed ones")
    add_options(parser.add_argument, ("--simulate", "--no-simulate"))


def main(args: argparse.Namespace) -> int:
    from ...executors.contract.registry import operators
    from .starter import case_file_text, executor_text

    root = find_root()
    prototype = _prototype(args, Settings.from_options(args, root))
    if not any(parameter.kind in ("tensor", "tensors") for parameter in prototype.parameters):
        raise UsageError(f"{prototype.name} has no tensor parameter, so it has nothing to compare")
    module = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", prototype.name).lower()
    executor, cases = root / "executors" / f"{module}.py", root / "cases" / f"{prototype.name}.json"
    _create({executor: executor_text(prototype), cases: case_file_text(prototype)})
    shown = [os.path.relpath(path) for path in (executor, cases)]
    print(f"Wrote {shown[0]} and {shown[1]}.")
    if prototype.name in operators():
        print(f"It replaces the executor that opconform ships for {prototype.name}.")
    print(f"Write the golden and check the contract, then run: opconform run {shown[1]} --tier smoke")
    return 0


def _prototype(args: argparse.Namespace, settings: Settings) -> "Prototype":
    from ..node.choose import choose_node
    from ..node.headers import HeaderError, installed_prototype, parse_header

    name = args.name.removesuffix("GetWorkspaceSize")
    names = (name,) if name.startswith("acl") else (f"aclnn{name}", name)
    if args.header:
        try:
            declared = parse_header(read_text(Path(args.header), _LARGEST_HEADER))
        except ValueError as error:
            raise UsageError(f"{args.header}: it {error}") from None
        found = next(filter(None, map(declared.get, names)), None)
        missing = f"{args.header} has no usable declaration of {names[0]}GetWorkspaceSize.{suggest(names[0], declared)}"
    else:
        install = choose_node(settings).install
        assert install is not None
        try:
            found = next(filter(None, (installed_prototype(install, each) for each in names)), None)
        except HeaderError as error:
            raise UsageError(str(error)) from None
        missing = (
            f"no header of {install.root} or of a custom package declares {names[0]}GetWorkspaceSize. "
            "Add the package to ASCEND_CUSTOM_OPP_PATH, or name its header with --header."
        )
    if found is None:
        raise UsageError(missing)
    return found


def _create(files: dict[Path, str]) -> None:
    """All of them or none, and never over another."""
    for path in filter(os.path.lexists, files):
        raise UsageError(f"{path} exists already, and nothing was written. Move it away to start afresh.")
    written = []
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                written.append(path)
                file.write(text)
    except OSError as error:
        for own in written:
            own.unlink()
        raise UsageError(f"{path} cannot be written: {error.strerror}") from None
