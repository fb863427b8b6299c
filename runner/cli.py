"""The `opconform` command. Each subcommand is imported only when it is used, so that help comes at once."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from ..common.errors import UsageError
from ..common.text import suggest
from ..common.working_folder import put_last_on_path

USAGE_ERROR = 4
INTERRUPTED = 2

# Each command's module, and what it does.
COMMANDS = {
    "run": ("runner.commands.run", "run cases on the NPU, or on the simulator"),
    "record": ("runner.commands.record", "run any program, and write each of its aclnn calls as a case"),
    "check": ("runner.commands.check", "load cases and compute their goldens, with no device"),
    "report": ("reports.commands.report", "make the precision report of one or more runs"),
    "diff": ("reports.commands.diff", "compare two runs, and decide on an upgrade"),
    "merge": ("reports.commands.merge", "join the shards of a run"),
    "known": ("reports.commands.known", "draft known-failure entries from a run"),
    "list": ("runner.commands.listing", "show a suite's operators, and how far its cases cover each contract"),
    "doctor": ("runner.commands.doctor", "check CANN, the driver and each card"),
    "shrink": ("runner.commands.shrink", "find the smallest case that fails as a given one does"),
    "repro": ("runner.commands.repro", "write a failure up as a bug report that needs no opconform"),
    "new": ("runner.commands.new", "start an executor and a case file from the installed header"),
    "mutants": ("runner.commands.mutants", "score cases by the simulator's faults that they catch"),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(USAGE_ERROR, f"ERROR: {message}\nSee `{self.prog} --help`.\n")


def command_parser(command: str) -> Parser:
    module, purpose = COMMANDS[command]
    parser = Parser(prog=f"opconform {command}", description=f"{purpose[0].upper()}{purpose[1:]}.", allow_abbrev=False)
    implementation = importlib.import_module(f"opconform.{module}")
    parser.set_defaults(main=implementation.main, rest=None)
    implementation.add_arguments(parser)
    return parser


def _overview() -> str:
    lines = ["usage: opconform COMMAND [options]", "", "Reference and conformance tests for Ascend NPU operators.", ""]
    lines += [f"  {name:9}{purpose}" for name, (_, purpose) in COMMANDS.items()]
    return "\n".join([*lines, "", "`opconform COMMAND --help` gives a command's options."])


def _dispatch(words: list[str]) -> int:
    if not words or words[0] in ("-h", "--help", "help"):
        print(_overview())
        return 0 if words else USAGE_ERROR
    if words[0] == "--version":
        from importlib import metadata

        print(f"opconform {metadata.version('opconform')}")
        return 0
    if words[0] not in COMMANDS:
        Parser(prog="opconform").error(f'unknown command "{words[0]}".{suggest(words[0], COMMANDS)}')
    try:
        args = _parse(command_parser(words[0]), words[1:])
        return int(args.main(args))
    except UsageError as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return USAGE_ERROR


def _parse(parser: Parser, words: list[str]) -> argparse.Namespace:
    """A command may set two defaults: `rest`, to pass unknown options on to pytest, and `on_bad_usage(words)`."""
    try:
        if parser.get_default("rest") is None:
            return parser.parse_args(words)
        args, rest = parser.parse_known_args(words)
    except SystemExit as stop:
        if stop.code == USAGE_ERROR and (on_bad_usage := parser.get_default("on_bad_usage")):
            on_bad_usage(words)
        raise
    args.rest, args.words = rest, words
    return args


def main(words: Sequence[str] | None = None) -> int:
    put_last_on_path()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(list(sys.argv[1:] if words is None else words))
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return INTERRUPTED
