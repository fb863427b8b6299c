"""However a derived case is collected, it is the same case."""

from dataclasses import replace

import pytest

from opconform.cases import catalogue as catalogue_module
from opconform.cases.catalogue import Catalogue
from opconform.cases.derive import selecting
from opconform.cases.discovery import SHIPPED
from opconform.cases.loader import load_cases
from opconform.cases.model import Settled
from opconform.cases.selection import Selection
from opconform.executors import FLOAT32, Support, define
from opconform.golden.targets import Target

FILE = SHIPPED / "aclnnNeg.json"


def described(cases):
    return [
        (case.name, case.tier, case.input_bytes, [(repr(step.call.args), step.status) for step in case.steps(Target())])
        for case in cases
    ]


@pytest.fixture
def selection(tmp_path):
    return Selection("ci", catalogue=Catalogue(tmp_path / "cache"))


@pytest.fixture
def derived(monkeypatch):
    """The name of each case, as it is derived."""
    names, derive = [], selecting.each_derived_case

    def noted(*arguments):
        for case in derive(*arguments):
            names.append(case.name)
            yield case

    monkeypatch.setattr(selecting, "each_derived_case", noted)
    return names


def test_cases_in_the_catalogue_are_derived_only_when_they_are_run(selection, derived):
    first = load_cases(FILE, selection)
    derived.clear()
    later = load_cases(FILE, selection)
    assert not derived
    assert described(later) == described(first) == described(load_cases(FILE, Selection("ci")))


def test_a_shuffled_run_derives_an_operator_at_most_twice(selection, derived):
    smoke = replace(selection, tier="smoke")
    load_cases(FILE, smoke)
    once = len(derived)
    operators = [load_cases(FILE, smoke) for _ in range(5)]
    derived.clear()
    for cases in operators * 4:
        cases[-1].steps(Target())
    assert len(derived) == 2 * 5 * once


def test_each_tier_and_share_has_its_own_entry(selection, case_file):
    for tier in ("smoke", "ci"):
        for share in (0.01, 0.1):
            file = case_file("aclnnNeg", [], derive=share)
            names = [case.name for case in load_cases(file, replace(selection, tier=tier))]
            assert names == [case.name for case in load_cases(file, Selection(tier))]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:50] + data[51:]])
def test_a_damaged_entry_is_a_miss(selection, damage):
    names = [case.name for case in load_cases(FILE, selection)]
    (entry,) = selection.catalogue.cache.rglob("*.ci")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [case.name for case in load_cases(FILE, selection)] == names


def test_a_cache_that_cannot_be_written_is_done_without(selection):
    selection.catalogue.cache.touch()
    assert not selection.catalogue.is_writable()
    assert len(load_cases(FILE, selection)) == len(load_cases(FILE, Selection("ci")))


def test_an_entry_that_lacks_a_case_lets_no_other_pass(selection, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(selecting, "_listed", lambda cases, whole=selecting._listed: whole(cases)[:-1])
        count = len(load_cases(FILE, selection))
    with pytest.raises(Settled) as raised:
        load_cases(FILE, selection)[-1].steps(Target())
    assert raised.value.finding.kind == "harness"
    assert len(load_cases(FILE, selection)) == count


def test_an_edit_to_the_code_ends_the_entries_and_old_ones_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue_module, "package_folder", lambda part: tmp_path / part)
    (tmp_path / "executors/fused").mkdir(parents=True)
    for edit in range(6):
        (tmp_path / "executors/fused/new.py").write_text(str(edit))
        assert Catalogue(tmp_path).get("ci", "key") is None
        Catalogue(tmp_path).put("ci", "key", [])
        assert Catalogue(tmp_path).get("ci", "key") == []
    assert len(list((tmp_path / "derived").iterdir())) == 4


def test_a_projects_own_contract_is_never_remembered(selection, case_file, own_registry, tmp_path):
    source = 'define("aclnnNeg(const aclTensor* self, aclTensor* out)", golden=abs, dtypes=[Support([FLOAT32])])'
    exec(compile(source, tmp_path / "mine.py", "exec"), {"define": define, "Support": Support, "FLOAT32": FLOAT32})
    assert load_cases(case_file("aclnnNeg", [], derive=True), replace(selection, tier="smoke"))
    assert not selection.catalogue.cache.exists()


def test_deriving_ends_at_the_last_case_that_is_named(derived, case_file):
    wanted = load_cases(FILE, Selection("smoke"))[-1]
    derived.clear()
    for file in (FILE, case_file("aclnnNeg", [], derive=True)):
        assert load_cases(file, Selection("nightly", names=frozenset())) == []
    assert not derived
    found = load_cases(FILE, Selection("nightly", names=frozenset([wanted.name, "written"])))
    assert described(found[-1:]) == described([wanted]) and derived[-1] == wanted.name


def test_a_name_does_not_change_which_cases_are_the_smallest():
    smallest = Selection("smoke", smallest=3)
    named = replace(smallest, names=frozenset(["derived/dtype/float32/3x4x11/plain"]))
    assert described(load_cases(FILE, named)) == described(load_cases(FILE, smallest))
