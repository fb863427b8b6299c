"""The lock file that is kept beside a user's executors."""

import runpy
from concurrent.futures import ThreadPoolExecutor

import pytest

from opconform.cases.derive import derived_cases
from opconform.cases.derive.lock import LOCK_NAME, read_lock, record
from opconform.executors.contract import registry

LEAKY = "aclnnLeaky(const aclTensor* x, const aclTensor* out)"


@pytest.fixture
def lock(tmp_path):
    return tmp_path / LOCK_NAME


@pytest.fixture
def defined(tmp_path, monkeypatch):
    """Saves an executor and loads it, into a registry that is put back afterwards."""
    monkeypatch.setattr(registry, "_entries", registry.entries())

    def define(dtypes, more="", declaration=LEAKY):
        file = tmp_path / "leaky.py"
        statement = f"op = define({declaration!r}, golden=abs, dtypes=[Support([{dtypes}])], {more})"
        file.write_text(f"from opconform.executors import *\n{statement}\n")
        return runpy.run_path(str(file))["op"]

    return define


def ids(op, tier="ci"):
    return {case.name for case in derived_cases(op, tier, 0.05)}


def test_the_first_derivation_writes_it_and_additions_leave_it_alone(defined, lock):
    before = ids(defined("FLOAT32"))
    written = lock.read_bytes()
    assert before < ids(defined("INT8, FLOAT32", 'rules=[Rule("no matrix", lambda c: c.x.rank == 2)]'))
    assert lock.read_bytes() == written


def test_taking_something_away_starts_afresh(defined, lock):
    ids(defined("FLOAT16, FLOAT32"), "smoke")
    narrowed = ids(defined("FLOAT32"), "smoke")
    lock.unlink()
    assert narrowed == ids(defined("FLOAT32"), "smoke")


def test_wider_ranks_add_a_line(defined, lock):
    before = ids(defined("FLOAT32", "ranks=(1, 4)"))
    assert before | {"derived/shape/float32/rank6/plain"} <= ids(defined("FLOAT32", "ranks=(1, 6)"))
    assert len(read_lock(lock)["aclnnLeaky"]) == 2


def test_a_wider_copy_of_a_shipped_contract_has_its_ids_too(defined):
    shipped = registry.find_operator("Gelu")
    copy = defined("FLOAT64, *FLOATS", declaration=shipped.declaration)
    # The copy names no notable values.
    assert {name for name in ids(shipped) if "-around_" not in name} < ids(copy)


def test_a_contract_that_gives_no_cases_is_not_recorded(defined, lock):
    with pytest.raises(ValueError, match="no case can be derived for aclnnLeaky"):
        ids(defined("FLOAT32", 'rules=[Rule("never", lambda c: True)]'))
    assert not lock.exists()


def test_workers_that_start_together_write_one_line(defined, lock):
    op = defined("FLOAT32")
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(record, [op] * 8, [lock] * 8))
    assert found == [read_lock(lock)["aclnnLeaky"]] * 8


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_may_be_saved_by_an_editor(defined, lock, encoding):
    before = ids(defined("FLOAT32"))
    lock.write_bytes(lock.read_text().rstrip().replace("\n", "\r\n").encode(encoding))
    ids(defined("FLOAT32", declaration=LEAKY.replace("Leaky", "Other")), "smoke")
    assert before < ids(defined("INT8, FLOAT32"))
    assert {"aclnnLeaky", "aclnnOther"} == read_lock(lock).keys()


def test_a_damaged_line_is_named_and_kept(defined, lock):
    lock.write_text("# a comment\n<<<<<<< HEAD\n")
    with pytest.raises(ValueError, match=f"line 2 of .*{LOCK_NAME} is damaged"):
        ids(defined("FLOAT32"))
    assert "HEAD" in lock.read_text()


def test_a_file_that_cannot_be_written_gives_a_warning_and_the_same_cases(defined, lock):
    expected = ids(defined("FLOAT32"), "smoke")
    lock.unlink()
    lock.symlink_to(lock.parent / "missing" / LOCK_NAME)
    with pytest.warns(UserWarning, match="cannot be written.*aclnnLeaky"):
        assert ids(defined("FLOAT32"), "smoke") == expected
