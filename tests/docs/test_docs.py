"""The manual's commands run, its links lead somewhere, and its generated parts are current."""

import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from opconform.runner.cli import COMMANDS, command_parser

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = re.compile(r"(?:<!-- file: (\S+) -->\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PYTEST_OPTIONS = {"-n", "-k", "-x", "-v", "--tx", "--px", "--junitxml", "--collect-only"}
# Its commands build on each other and on a C program, and have a test of their own.
TESTED_APART = ("adding-an-operator.md", "README.zh-CN.md")
EXAMPLE_RUNS = ("runs/tonight", "runs/cann-9.0", "runs/cann-9.1", "history/monday", "history/tuesday")


def shell_commands(text):
    lines = [line for _, language, block in BLOCKS.findall(text) if language == "sh" for line in block.splitlines()]
    return [words for line in lines if line.startswith("opconform ") if (words := shlex.split(line, comments=True))]


def opconform(folder, words):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [sys.executable, "-m", *words]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)


def small_and_simulated(words, folder):
    """The command as a reader would type it here, on little enough that it is quick."""
    words = words[: words.index("||")] if "||" in words else words
    words = [found for word in words for found in ([word] if "*" not in word else map(str, sorted(folder.glob(word))))]
    if "CASE_ID" in words:
        results = map(json.loads, (folder / words[2] / "results.jsonl").read_text().splitlines())
        words[words.index("CASE_ID")] = next(result["id"] for result in results if result["verdict"] == "fail")
    if words[1] in ("run", "doctor"):
        words = [*(word for word in words if word != "--no-simulate"), "--simulate"]
    if words[1] in ("run", "check") and not any((folder / word).exists() for word in words[2:]):
        words += ["--tier=smoke", *(["--op=InplaceFillScalar"] if "--op" not in words else [])]
    return [*words, "--no-cache"] if words[1] == "run" else words


@pytest.fixture(scope="module")
def example_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    words = ["opconform", "run", "--op", "ConstantPadNd", "--sim-fault=dropped-dtype", "--out=run"]
    assert opconform(folder, small_and_simulated(words, folder)).returncode == 1
    return folder / "run"


RUNNABLE = [page for page in PAGES if page.name not in TESTED_APART and shell_commands(page.read_text("utf-8"))]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_commands_of_a_page_run(page, example_run, tmp_path):
    text = page.read_text("utf-8")
    for name in EXAMPLE_RUNS:
        if f"--out={name}" not in text:
            shutil.copytree(example_run, tmp_path / name)
    for name, _, content in BLOCKS.findall(text):
        if name:
            (tmp_path / name).write_text(content, "utf-8")
    for words in shell_commands(text):
        if not NEEDS_MORE.search(shlex.join(words)):
            done = opconform(tmp_path, small_and_simulated(words, tmp_path))
            faulty = words[1] == "run" and any(word.startswith("--sim-fault") for word in words)
            assert done.returncode in ((0, 1) if faulty else (0,)), (words, done.stdout[-2000:], done.stderr)
            assert "Traceback" not in done.stderr


# Other hosts, the other jobs of a matrix, ATK suites, a GPU, many minutes, or a program to record,
# whose four steps tests/workloads/ takes.
NEEDS_MORE = re.compile(
    r"--tx |merge 'shard-|ops-math|tests/atk|executor\.py|--device cuda|^opconform mutants|my-model|diff before after"
    + ("" if importlib.util.find_spec("torch_npu") else "|torch_npu")
)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_option_that_a_page_shows_exists(page):
    text = page.read_text("utf-8")
    inline = [shlex.split(span) for span in re.findall(r"`(opconform \w[^`]*)`", text)]
    for _, command, *words in (*shell_commands(text), *inline):
        assert command in COMMANDS
        known = {*command_parser(command)._option_string_actions, *PYTEST_OPTIONS}
        assert {word.split("=")[0] for word in words if re.match(r"--?[a-z]", word)} <= known


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("docs/operators/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCKS.sub("", page.read_text("utf-8"))):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_both_readmes_show_the_same_commands_and_figures():
    english, chinese = ((ROOT / name).read_text("utf-8") for name in ("README.md", "README.zh-CN.md"))
    assert shell_commands(english) == shell_commands(chinese)
    assert set(re.findall(r"\d+(?:[.,]\d+)*", english)) == set(re.findall(r"\d+(?:[.,]\d+)*", chinese))


def test_generated_parts_are_current():
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/generate_docs.py", "--check"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
