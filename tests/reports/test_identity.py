import msgspec
import pytest

from opconform.reports.identity import caveats, differences
from opconform.reports.results import RunInfo

DIGESTS = {"opconform": "1", "cases:pad": "2", "cases:fill": "3", "executor:aclnnExp": "4"}
RUN = RunInfo(1, "aclnn", False, "Ascend910B3", "9.1.0", True, identity=DIGESTS)


def changed(**fields):
    return msgspec.structs.replace(RUN, **fields)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"identity": DIGESTS | {"cases:pad": "x"}}, "the contents of the case files (pad)"),
        ({"identity": DIGESTS | {"executor:aclnnAbs": "x"}}, "the executors, or what they import (aclnnAbs)"),
        ({"identity": DIGESTS | {"atk-executors:a:b": "x"}}, "the ATK executors, or what they import (a:b)"),
        ({"identity": DIGESTS | {"plugins": "x"}}, "the plugins, or what they import"),
        ({"identity": DIGESTS | {"opconform": "x"}}, "opconform's own contracts, goldens or judge"),
        ({"overrides": [{"rtol": 1, "reason": "r"}]}, "the overrides"),
        ({"known_failures": [{"op": "Add", "reason": "r"}]}, "the known failures"),
        ({"standard": "other"}, "the standard (opconform against other)"),
    ],
)
@pytest.mark.parametrize("same_shard", [False, True])
def test_what_can_change_a_verdict_is_named(fields, words, same_shard):
    assert list(map(str, differences(RUN, changed(**fields), same_shard=same_shard))) == [words]


def test_only_shards_may_come_from_unlike_hosts():
    one = changed(environment={"ASCEND_CUSTOM_OPP_PATH": "/a/vendor"}, executors={"aclnnExp": "/a/exp.py"})
    other = changed(environment={"ASCEND_CUSTOM_OPP_PATH": "/b/vendor"}, soc="Ascend910B4", folder="/b")
    assert not differences(one, other) and len(differences(one, other, same_shard=True)) == 2


def test_a_run_of_the_first_release_fits_with_a_caveat():
    old, new = changed(identity={}), changed(known_failures=[{"op": "Add", "reason": "r", "shipped": True}])
    assert not differences(old, new, same_shard=True)
    assert differences(old, changed(executors={"aclnnExp": "exp.py"}))
    assert "earlier opconform" in caveats(old, new)[0] and not caveats(old, old)


def test_another_torch_is_another_run_only_where_it_is_under_test():
    def pair(backend):
        return [changed(backend=backend, versions={"torch": "2.9", "torch_npu": post}) for post in ("1", "2")]

    assert "torch_npu 1 against torch 2.9 and torch_npu 2" in str(*differences(*pair("torch_npu")))
    assert not differences(*pair("aclnn"), same_shard=True)


def test_what_may_have_changed_between_the_parts_is_noted():
    (note,) = caveats(changed(driver="24.1"), changed(driver="25.0"), same_shard=True)
    assert note == "Parts of this run had the driver 24.1, and others 25.0."
    reading = changed(identity=DIGESTS | {"unfollowed:aclnnExp": "yes"})
    assert "The code for aclnnExp reads files" in caveats(reading, reading)[0]
