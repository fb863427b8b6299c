"""What diff makes of the values that two run directories keep."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace
from two_installs import kept_result

from opconform.reports.kept import HeldValues, ValueKeeper
from opconform.reports.results import Finding
from opconform.reports.runs import RunError

from .builders import command, crashed, failing, passing, without_verdict, write_run, wrongly_refused
from .test_diff_page import OVERFLOWING, on_paper

HELD = HeldValues(1 << 30)
RIGHT = np.linspace(1, 2, 8192, dtype=np.float32)
ROUNDED = np.nextafter(RIGHT, 3)
WRONG = np.where(np.arange(8192) == 5000, 9, RIGHT)


def unjudged(values=RIGHT, **fields):
    return kept_result(HELD, values, "float32", **fields)


def write(directory, results, budget=1 << 20, **info):
    results = [replace(result, kept=[replace(kept) for kept in result.kept]) for result in results]
    staging = directory.with_suffix(".values")
    staging.mkdir()
    keeper = ValueKeeper(staging, budget)
    for result in results:
        for kept in result.kept:
            keeper.keep(kept, HELD.files_of(result))
    shutil.copytree(staging, write_run(directory, results, **info), dirs_exist_ok=True)
    return directory


@pytest.fixture
def diff(tmp_path, capsys):
    def run(old=None, new=None, *options, **new_run):
        if old:
            write(tmp_path / "old", old)
            write(tmp_path / "new", new, **new_run)
        code = command("diff", tmp_path / "old", tmp_path / "new", "--out", tmp_path / "out", *options)
        document = json.loads((tmp_path / "out/diff.json").read_text())
        texts = [
            capsys.readouterr().out,
            *((tmp_path / "out" / name).read_text() for name in ("summary.md", "index.html")),
        ]
        return SimpleNamespace(code=code, document=document, case=document["cases"][0], texts=texts)

    return run


def test_a_divergence_blocks_and_is_told_everywhere(diff):
    found = diff([unjudged(), unjudged(id="b")], [unjudged(WRONG), unjudged(ROUNDED, id="b")])
    assert (found.code, [case["class"] for case in found.document["cases"]]) == (1, ["diverged", "changed"])
    assert found.case["differences"][0].items() >= {"index": [5000], "new": "9.0", "elements": 1}.items()
    for text in found.texts:
        assert "out[5000] was 1.61" in text.replace("\\", "")


@pytest.mark.parametrize(("fail_on", "code"), [("diverged", 1), ("changed", 1), ("missing", 0)])
def test_fail_on(diff, fail_on, code):
    assert diff([unjudged()], [unjudged(WRONG)], "--fail-on", fail_on).code == code


def test_unjudged_cases_alone_can_approve_if_they_have_elements(diff, tmp_path):
    assert diff([unjudged()], [unjudged(ROUNDED)]).code == 0
    empty = write(tmp_path / "empty", [unjudged(RIGHT[:0])])
    with pytest.raises(RunError, match="No case had its values compared"):
        command("diff", empty, empty)


BITS = unjudged().digests.outputs
DAMAGE = {"verdict": "known", "findings": [Finding("out_of_bounds", "8 bytes")]}
PAIRS = {
    "other inputs, same bits": (unjudged(), unjudged(digest="j"), "missing", True),
    "golden lost, same bits": (passing(outputs=BITS, checks=["values"]), unjudged(), "identical", False),
    "golden lost, other bits": (passing(), unjudged(), "missing", True),
    "golden lost, other inputs": (passing(outputs=BITS), unjudged(digest="j"), "missing", True),
    "golden lost with a failure": (failing(outputs=BITS), unjudged(), "missing", True),
    "golden gained": (unjudged(), passing(), "changed", False),
    "golden gained, and failed": (unjudged(), failing(), "newly_failing", True),
    "golden gained, failed as before": (unjudged(), failing(outputs=BITS), "newly_failing", False),
    "nothing kept": (replace(unjudged(), kept=[]), unjudged(ROUNDED), "missing", True),
    "refused": (unjudged(), wrongly_refused(), "newly_failing", True),
    "gone": (unjudged(), without_verdict(), "missing", True),
    "crashed": (unjudged(), crashed(), "newly_failing", True),
    "no longer crashes": (crashed(), unjudged(), "fixed", False),
    "damages memory": (unjudged(), unjudged(**DAMAGE), "newly_failing", True),
    "a known failure diverges": (unjudged(**DAMAGE), unjudged(WRONG, **DAMAGE), "diverged", True),
    "a fix diverges": (unjudged(**DAMAGE), unjudged(WRONG), "diverged", True),
    "begins to race": (unjudged(), unjudged(second=WRONG), "diverged", True),
    "begins to vary in rounding": (unjudged(), unjudged(second=ROUNDED), "changed", False),
    "varied as much before": (unjudged(second=WRONG), unjudged(WRONG), "changed", False),
}


def test_each_pair_has_its_class(diff):
    old, new = ([replace(pair[side], id=name) for name, pair in PAIRS.items()] for side in (0, 1))
    found = {case["id"]: (case["class"], case["blocks"]) for case in diff(old, new).document["cases"]}
    assert found == {name: pair[2:] for name, pair in PAIRS.items()}


def test_over_the_budget_digests_approve_the_same_bits_and_nothing_else(diff):
    found = diff([unjudged(), unjudged(id="b")], [unjudged(WRONG), unjudged(id="b")], "--fail-on=diverged", budget=0)
    assert [(case["class"], case["blocks"]) for case in found.document["cases"]] == [
        ("missing", True),
        ("identical", False),
    ]
    assert "1 of 8 blocks (elements 4,096 to 5,119)" in found.case["not_judged"]
    assert all("--max-kept-bytes 1M or more" in text.replace("\\", "") for text in found.texts)


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (Path.unlink, "is missing"),
        (lambda path: path.write_bytes(b""), "is damaged"),
        (lambda path: path.write_bytes(RIGHT.tobytes()), "is damaged"),
    ],
)
def test_a_lost_file_gives_no_approval(diff, tmp_path, harm, words):
    assert diff([unjudged()], [unjudged(ROUNDED)]).code == 0
    (file,) = (tmp_path / "new/values").iterdir()
    harm(file)
    found = diff()
    assert found.code == 1 and f"{file} {words}" in found.texts[0] and "Copy the whole run" in found.texts[0]


@pytest.mark.parametrize("trouble", ["nearly full", "full"])
def test_a_full_disk_leaves_digests_and_no_half_file(diff, tmp_path, monkeypatch, trouble):
    write_bytes = Path.write_bytes

    def fill_up(path, content):
        write_bytes(path, content[:10] if path.name == ".partial" else content)
        if path.name == ".partial":
            raise OSError(28, "No space left on device")

    if trouble == "full":
        monkeypatch.setattr(Path, "write_bytes", fill_up)
    else:
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 20))
    found = diff([unjudged()], [unjudged(ROUNDED)])
    assert found.code == 1 and "Make room for 1 MiB" in found.texts[0]
    assert not list(tmp_path.glob("*/values/*"))


def test_a_result_cannot_name_a_file_elsewhere(diff):
    stray = unjudged(WRONG)
    stray.kept[0].first = "../run.json"
    with pytest.raises(RunError, match="line 1, is damaged"):
        diff([unjudged()], [stray])


def test_an_accepted_divergence_covers_its_case_and_symptom_only(diff, tmp_path):
    def cases(a, b, c):
        return [unjudged(values, id=name) for name, values in zip("abc", (a, b, c), strict=True)]

    entries = tmp_path / "known.toml"
    assert diff(cases(RIGHT, RIGHT, RIGHT), cases(WRONG, WRONG, RIGHT)).code == 1
    command("known", tmp_path / "new", "--against", tmp_path / "old", "--out", entries, "--reason", "Ticket 7")
    found = diff(None, None, "--known-failures", entries)
    assert (found.code, found.case["class"], found.case["known"]) == (0, "diverged", "Ticket 7")
    assert all("Accepted by your own known-failure entries" in text.replace("\\", "") for text in found.texts)

    for name in ("new", "new.values"):
        shutil.rmtree(tmp_path / name)
    write(tmp_path / "new", cases(RIGHT, WRONG * 2, WRONG))
    found = diff(None, None, "--known-failures", entries)
    assert [case["blocks"] for case in found.document["cases"]] == [False, True, True]
    assert "a passed, and can leave" in found.document["removable_known_failures"][0]


def test_an_entry_for_wrong_values_accepts_no_divergence(diff):
    entries = [{"case": "a", "kind": "values", "reason": "r"}, {"case": "b", "kind": "diverged", "reason": "r"}]
    old, new = ([unjudged(values, id=name) for name in "ab"] for values in (RIGHT, WRONG))
    assert [case["blocks"] for case in diff(old, new, known_failures=entries).document["cases"]] == [True, False]


def test_a_case_that_no_budget_holds_is_not_told_to_raise_it(diff, monkeypatch):
    monkeypatch.setattr("opconform.reports.divergence.MOST_FOR_A_CASE", 100)
    assert "Give them smaller shapes" in diff([unjudged()], [unjudged(ROUNDED)], budget=0).texts[0]


def test_an_approval_names_the_operators_that_it_speaks_for(diff):
    assert "compared between installs: aclnnFoo 100%" in diff([unjudged(launches=3)], [unjudged(launches=3)]).texts[0]


def test_the_page_shows_where_a_case_diverged_and_prints_whole(diff, tmp_path, open_page):
    diff([unjudged(launches=3)], [unjudged(WRONG, launches=3)])
    page = open_page(tmp_path / "out")
    assert page.locator("#blocking svg path").count() == 1
    page.click("#blocking a:has(code)")
    assert "out[5000] was" in page.inner_text(".detail")
    on_paper(page, "A4")
    assert page.evaluate(OVERFLOWING) == []
    assert "100% compared between installs" in page.inner_text(".signature")


def test_the_share_of_the_workload_is_told_everywhere(diff):
    others = [passing("g", launches=30), without_verdict("s", op="aclnnBar", launches=5)]
    old = [unjudged(launches=60), unjudged(id="absent", launches=5), *others]
    found = diff(old, [unjudged(ROUNDED, launches=60), *others])
    assert found.document["workload"]["operators"]["aclnnFoo"]["launches"]["compared"] == 60
    for text in found.texts:
        for words in ("30% checked against a golden", "60% compared between installs", "10% not replayed"):
            assert words in text
