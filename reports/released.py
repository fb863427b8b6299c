"""Gives a run of release 0.1 the fields that it kept only inside its rerun commands."""

import shlex

from msgspec.structs import replace

from .results import Result, RunInfo


def with_paths(info: RunInfo, result: Result) -> RunInfo:
    """With the working folder and the plugins' whole paths, as far as this result's command tells them."""
    if info.folder is not None:
        return info
    try:
        _program, _command, file, *options = shlex.split(result.rerun or "")
    except ValueError:
        return info
    # A file outside the working folder was recorded whole, and so tells nothing of that folder.
    folder = file.removesuffix(f"/{result.file}") if file.endswith(f"/{result.file}") else None
    plugins = [word.removeprefix("--plugin=") for word in options if word.startswith("--plugin=")]
    return replace(info, folder=folder, options=info.options | {"plugin": plugins})
