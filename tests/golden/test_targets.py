import pytest

from opconform.golden.targets import Chip, identify


@pytest.mark.parametrize(
    ("soc", "product"),
    [
        ("Ascend910B", "910"),
        ("Ascend910ProB", "910"),
        ("Ascend910B4-1", "A2"),
        ("Ascend910B2C", "A2"),
        ("Ascend910_9362", "A3"),
        ("Ascend910_9599", "950"),
        ("Ascend950DT_9581", "950"),
        ("Ascend310P3", "310P"),
        ("Ascend310B4", "310B"),
        ("Kirin9030", "Kirin"),
    ],
)
def test_products(soc, product):
    target = identify(soc, "9.0.0", None, {})
    assert target.candidates == ((product, (9, 0)),)
    assert target.saturates == (product in ("910", "310P", "310B"))


@pytest.mark.parametrize(
    ("cann", "nearest", "known"),
    [("8.5.1", (8, 5), True), ("8.1.RC1", (8, 5), False), ("9.0.0-beta.2", (9, 0), False), ("10.3", (9, 2), False)],
)
def test_releases(cann, nearest, known):
    target = identify("Ascend910B3", cann, None, {})
    assert (target.release, target.release_known) == (nearest, known)


def test_the_installs_own_platform_file_outranks_the_table():
    platform = {"Short_SoC_version": "Ascend910_93", "vector_core_cnt": "56", "ub_size": "1024"}
    target = identify("AscendNew1", "9.1.0", True, platform)
    assert (target.product, target.chip, target.saturates) == ("A3", Chip(56, 1024), True)
    assert not identify("AscendNew1", "9.1.0", None, {}).product_known


@pytest.mark.parametrize(("soc", "ai", "vector", "cores"), [("Ascend310P3", 8, 7, 8), ("Ascend910B3", 20, 40, 40)])
def test_the_cores_are_those_that_run_a_vector_kernel(soc, ai, vector, cores):
    assert identify(soc, "9.1.0", None, {"ai_core_cnt": str(ai), "vector_core_cnt": str(vector)}).chip.cores == cores
