"""What a run says and does before its first case."""

import io
from types import SimpleNamespace

import pytest

from opconform.cases.catalogue import Catalogue
from opconform.cases.discovery import SHIPPED
from opconform.runner.node import deriving_ahead
from opconform.runner.plugin import progress


def test_a_run_first_says_what_it_collects_and_names_mistakes_in_files_that_it_does_not_need(jobs, case_file):
    case_file("Neg", [], "suite/neg.json", derive=True)
    case_file("Abs", [{"id": "bad", "args": {"self": {"dtype": "flaot"}}}], "suite/abs.json", derive=True)
    code, output = jobs.call("suite", "--case=neg/derived/dtype/float32/3x4x11/plain")
    assert output.startswith("Collecting 1 case...\n")
    assert code == 4 and 'abs.json: case "bad"' in output
    assert [result["verdict"] for result in jobs.results().values()] == ["pass"]


def test_a_run_from_the_catalogue_is_the_same_run(jobs):
    runs = []
    for name in ("first", "second"):
        assert jobs.call("--op=Neg", "--tier=smoke", "--shard=1/9", "--cache-dir=cache")[0] == 0
        results = [result | {"times": None} for result in jobs.results().values()]
        runs.append((jobs.info()["selection"], jobs.info()["identity"], results))
        (jobs.folder / "night").rename(jobs.folder / name)
    assert runs[0] == runs[1] and len(list(jobs.folder.glob("cache/derived/*/*.smoke"))) == 1


def test_a_helper_fills_the_catalogue_and_passes_over_a_broken_file(jobs, monkeypatch):
    monkeypatch.setattr(deriving_ahead, "usable_cores", lambda: 2)
    catalogue = Catalogue(jobs.folder)
    with deriving_ahead.deriving_ahead([SHIPPED / "aclnnNeg.json", jobs.folder / "none.json"], "smoke", catalogue):
        jobs.wait_for(lambda: catalogue.count("smoke") == 1)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_is_in_place_on_a_terminal_and_sparing_in_a_log(monkeypatch, is_terminal):
    stream, clock = io.StringIO(), [0]
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(progress, "sys", SimpleNamespace(stdout=stream))
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    shown = progress.CollectionProgress(SimpleNamespace(option=SimpleNamespace(collectonly=False, only_cases=True)))
    for clock[0] in range(1, 21):
        shown.show(clock[0], 20)
    shown.end()
    clock[0] = 100
    shown.show(20, 21)
    if is_terminal:
        assert stream.getvalue().endswith(f"\rCollected 18 of 20 files\rCollected 19 of 20 files\r{' ' * 24}\r")
    else:
        assert stream.getvalue().splitlines() == [f"Collected {done} of 20 files" for done in (2, 6, 14)]
