"""Wrong values that are new never get through both `run` and `diff` unannounced, whatever is there to excuse them."""

import argparse
import contextlib
import io
import itertools
from dataclasses import replace

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from two_sources import atk_case, write_for

from opconform.cases.loader import load_cases
from opconform.executors.contract.overrides import Override
from opconform.reports.commands import diff
from opconform.reports.known import KnownFailures
from opconform.reports.runs import write_info
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker
from opconform.runner.plugin.tally import Tally

CASES = [
    atk_case("ReplicationPad1d", "fp16", [9, 33], (1, 5)),
    atk_case("Exp", "fp16", [4, 64], (1, 3)),
    atk_case("Tanh", "fp32", [4, 64], (-1, 1)),
]
# Each node has the faults of the one before it, and one more that spoils other values.
FAULTS = ("tail-unwritten", "replication-row-pitch", "exp-high")
NODES = range(len(FAULTS) + 1)
OPS = ("*", "aclnnExp", "aclnnReplicationPad1d")
KINDS = ("values", "never_written", "not_deterministic", "status", "out_of_bounds")

overrides = st.lists(
    st.builds(Override, st.just("my override"), st.sampled_from(OPS), ignore=st.sampled_from(KINDS))
    | st.builds(Override, st.just("my override"), st.sampled_from(OPS), rtol=st.sampled_from([1e-3, 0.02, 1.0])),
    max_size=3,
)
known_failures = st.lists(
    st.fixed_dictionaries(
        {
            "op": st.sampled_from(OPS),
            "kind": st.lists(st.sampled_from(KINDS[:3]), min_size=1, unique=True),
            "reason": st.just("my known failure"),
        }
    ),
    max_size=2,
)


class Lab:
    """Its workers stay open, and share one cache."""

    def __init__(self, folder, stack):
        self._folder, self._numbers = folder, itertools.count()
        options = Settings(folder, simulate=True, cache_dir=str(folder / "cache"))
        self._workers = [stack.enter_context(open_worker(replace(options, sim_fault=FAULTS[:n]))) for n in NODES]
        for worker in self._workers:
            # These faults leave nothing behind, so no failure needs a fresh process.
            stack.enter_context(pytest.MonkeyPatch.context()).setattr(worker.cards, "stop", lambda: None)
        self._cases = {
            source: load_cases(write_for(source, folder / source, CASES), options.selection())
            for source in ("contract", "executor")
        }

    def run(self, node, source, own_overrides, entries):
        """The run directory, and the run's tally."""
        worker, known, tally = self._workers[node], KnownFailures.from_written(entries), Tally()
        folder = self._folder / str(next(self._numbers))
        folder.mkdir()
        with (folder / "results.jsonl").open("wb") as file:
            for case in self._cases[source]:
                result = known.apply(worker.run(replace(case, overrides=tuple(own_overrides)), case.name, "cases.json"))
                file.write(msgspec.json.encode(result) + b"\n")
                tally.add(result)
        worker._cache.flush()
        write_info(folder, msgspec.structs.replace(worker.info, complete=True, known_failures=entries))
        return folder, tally


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Lab(tmp_path_factory.mktemp("lab"), stack)


def decision(old, new):
    parser = argparse.ArgumentParser()
    diff.add_arguments(parser)
    with contextlib.redirect_stdout(io.StringIO()):
        return diff.main(parser.parse_args([str(old), str(new)]))


@given(
    nodes=st.lists(st.sampled_from(NODES), min_size=2, max_size=2, unique=True).map(sorted),
    source=st.sampled_from(["contract", "executor"]),
    own_overrides=overrides,
    entries=known_failures,
)
@example([1, 2], "executor", [], [{"op": "*", "kind": ["never_written"], "reason": "my known failure"}])
@example([2, 3], "contract", [Override("my override", rtol=1.0), Override("my override", ignore="never_written")], [])
@settings(max_examples=60)
def test_new_wrong_values_are_never_approved_in_silence(lab, nodes, source, own_overrides, entries):
    (old, _), (new, tally) = (lab.run(node, source, own_overrides, entries) for node in nodes)
    if not tally.failed:
        accepted = [sentence for sentence in tally.excuses() if "wrong values" in sentence or "unwritten" in sentence]
        assert accepted and all('"my ' in sentence for sentence in accepted)
    assert decision(old, new) == 1


@given(node=st.sampled_from(NODES), source=st.sampled_from(["contract", "executor"]), own_overrides=overrides)
@settings(max_examples=20)
def test_an_upgrade_that_changes_nothing_is_approved(lab, node, source, own_overrides):
    (old, _), (new, _) = (lab.run(node, source, own_overrides, []) for _ in range(2))
    assert decision(old, new) == 0
