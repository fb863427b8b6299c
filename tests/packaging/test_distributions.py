import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ["api", "cases", "executors", "golden", "reports", "runner", "simulator"]


def build(kind, source):
    code = f"from setuptools import build_meta; build_meta.build_{kind}('dist')"
    result = subprocess.run([sys.executable, "-c", code], cwd=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    (built,) = (source / "dist").iterdir()
    return built


def test_a_wheel_built_from_the_sdist_holds_every_source_and_data_file_and_nothing_else(tmp_path):
    source = tmp_path / "source"
    for folder in [*FOLDERS, "scripts"]:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ["pyproject.toml", "MANIFEST.in", "Makefile", "README.md"]:
        shutil.copy(ROOT / name, source)
    (source / "cases/new/deep").mkdir(parents=True)
    (source / "cases/new/deep/added.json").touch()
    expected = {
        f"opconform/{path.relative_to(source).as_posix().removeprefix('api/')}"
        for folder in FOLDERS
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    strays = ["cases/new/__pycache__/a.cpython-311.pyc", "simulator/liba.so", "golden/a.py.orig", "runs/1/run.json"]
    for stray in strays:
        (source / stray).parent.mkdir(parents=True, exist_ok=True)
        (source / stray).touch()

    with tarfile.open(build("sdist", source)) as sdist:
        for member in filter(tarfile.TarInfo.isfile, sdist):
            target = tmp_path / "unpacked" / member.name.partition("/")[2]
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(sdist.extractfile(member).read())
    unpacked = tmp_path / "unpacked"
    assert (unpacked / "Makefile").exists() and (unpacked / "scripts/setup_venv.py").exists()
    assert [stray for stray in strays if (unpacked / stray).exists()] == []

    with zipfile.ZipFile(build("wheel", unpacked)) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
