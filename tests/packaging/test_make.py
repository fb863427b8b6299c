import os
import re
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from opconform.runner.node.choose import ascend_trace

ROOT = Path(__file__).resolve().parents[2]
SITE = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    shutil.copy(ROOT / "Makefile", folder)
    return folder


def make(checkout, *arguments):
    """Run make without the variables of an outer make, or the machine's pip settings."""
    environment = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull, "PIP_NO_CACHE_DIR": "1"}
    if "LD_LIBRARY_PATH" in os.environ:
        environment["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
    return subprocess.run(["make", *arguments], cwd=checkout, env=environment, capture_output=True, text=True)


def write_wheel(folder, name, version, *requires):
    folder.mkdir(exist_ok=True)
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    header = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", "Provides-Extra: dev"]
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{info}/METADATA", "\n".join(header + [f"Requires-Dist: {each}" for each in requires]))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


def installed(environment):
    return {
        path.stem for path in (environment / SITE).glob("*.dist-info") if not path.stem.startswith(("pip", "setup"))
    }


def test_set_up_on_an_offline_node_keeps_the_packages_of_its_virtual_environment(checkout, tmp_path):
    node, wheels = tmp_path / "node", tmp_path / "wheels"
    venv.create(node, symlinks=True)
    for name, version in [("torch", "2.7.1"), ("numpy", "1.26.4"), ("opconform", "0.0.1")]:
        zipfile.ZipFile(write_wheel(tmp_path / "old", name, version)).extractall(node / SITE)
        (node / SITE / f"{name}.py").write_text("raise RuntimeError('must not be imported')")
    before = sorted((node / SITE).rglob("*"))

    # Left to itself, pip would take the newest of each.
    write_wheel(wheels, "numpy", "2.4.0")
    write_wheel(wheels, "pandas", "3.0", "numpy>=2")
    write_wheel(wheels, "pandas", "2.3", "numpy")
    write_wheel(wheels, "pyyaml", "6.0")
    write_wheel(wheels, "torch", "2.7.1+cpu")
    write_wheel(wheels, "torch_npu", "2.7.1.post2", "torch==2.7.1+cpu")
    write_wheel(wheels, "torch_npu", "2.13.0", "torch==2.13.0")
    # A build back end of a few lines stands in for setuptools, which would have to be downloaded.
    own = write_wheel(tmp_path / "own", "opconform", "1.0", "torch", "numpy", "pandas")
    (checkout / "backend.py").write_text(
        f"import shutil\ndef build_editable(folder, *_, **__):\n    shutil.copy({str(own)!r}, folder)\n"
        f"    return {own.name!r}\nbuild_wheel = build_editable\n"
    )
    settings = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    (checkout / "pyproject.toml").write_text(settings)
    (checkout / "api").mkdir()
    (checkout / "api/__init__.py").touch()

    first = make(checkout, "setup-dev", f"PYTHON={node}/bin/python", f"WHEELS={wheels}")
    assert first.returncode == 0, first.stderr
    assert installed(checkout / ".venv") == {"opconform-1.0", "pandas-2.3", "pyyaml-6.0", "torch_npu-2.7.1.post2"}
    assert sorted((node / SITE).rglob("*")) == before
    found = subprocess.check_output([checkout / ".venv/bin/python", "-c", "import opconform as o; print(o.__file__)"])
    assert Path(found.decode().strip()).samefile(checkout / "api/__init__.py")

    again = make(checkout, "setup", f"PYTHON={node}/bin/python", f"WHEELS={wheels}")
    assert (again.returncode, again.stdout) == (0, "")

    (checkout / "pyproject.toml").write_text(settings + "# edited\n")
    write_wheel(tmp_path / "own", "opconform", "1.0", "numpy>=2")
    edited = make(checkout, "setup", f"PYTHON={node}/bin/python", f"WHEELS={wheels}")
    assert edited.returncode != 0
    assert "numpy 1.26.4, which set-up never replaces" in edited.stderr


def test_a_missing_wheelhouse_is_named_before_anything_is_created(checkout):
    result = make(checkout, "run", f"PYTHON={sys.executable}", "WHEELS=nowhere")
    assert "nowhere is not a folder" in result.stderr
    assert not (checkout / ".venv").exists()


def stand_in_command(checkout, run_status=0, report_status=0):
    command = checkout / ".venv/bin/opconform"
    command.parent.mkdir(parents=True)
    command.write_text(
        f'#!/bin/sh\necho "$@"\n[ $1 = report ] && exit {report_status}\n'
        f"out=${{2#--out=}}; mkdir -p $out; echo '{{}}' > $out/results.jsonl; exit {run_status}\n"
    )
    command.chmod(0o755)


@pytest.mark.parametrize("is_node", [False, True])
def test_make_run_is_short_only_where_there_is_no_npu(checkout, is_node):
    if not is_node and ascend_trace():
        pytest.skip("this is an Ascend node")
    stand_in_command(checkout)
    python = checkout / ".venv/bin/python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)

    result = make(checkout, "--old-file=setup", "run", *([f"ASCEND_HOME_PATH={checkout}"] if is_node else []))

    run, _report, *advice = result.stdout.splitlines()
    options = " ".join(run.split()[2:])
    if is_node:
        assert (options, advice) == ("", [])
    else:
        assert re.fullmatch(r"--tier=smoke( -n[2-8])?", options)
        assert advice[0].endswith(f'For more: make run ARGS="{options.replace("smoke", "ci")}"')


@pytest.mark.parametrize(
    ("run_status", "report_status", "expected"), [(0, 0, None), (1, 0, "Error 1"), (1, 4, "Error 1"), (0, 4, "Error 4")]
)
@pytest.mark.parametrize("arguments", ["--tier smoke", "--out mine --resume", "--out=mine"])
def test_make_run_reports_on_the_run_whether_or_not_it_failed(checkout, arguments, run_status, report_status, expected):
    stand_in_command(checkout, run_status, report_status)

    result = make(checkout, "--old-file=setup", "run", f"ARGS={arguments}")

    (out,) = [path.parent.relative_to(checkout) for path in checkout.rglob("results.jsonl")]
    assert out.parts[0] == ("mine" if "mine" in arguments else "runs")
    assert result.stdout.splitlines() == [f"run --out={out} {arguments}", f"report {out} --out={out}/report"]
    assert expected in result.stderr if expected else result.returncode == 0
