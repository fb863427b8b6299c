"""Check a CANN upgrade on a recorded model, then play a week of nightly runs. All is simulated, and leaves its pages.

    python examples/demo.py [--out DIR] [--tier TIER] [--screenshots DIR]

The model's upgrade gets one element of aclnnMinimum wrong, an operator for which opconform has no golden.

In the week, on Tuesday a dtype stops working, and the team lists that as a known failure. Then an operator's rounding
drifts. Sunday's upgrade to CANN 9.1 brings the dtype back, makes the rounding worse, and leaves part of an output
unwritten.
"""

import argparse
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

from opconform import simulator

WORKLOADS = Path(__file__).resolve().with_name("workload")
OPERATORS = [
    "aclnnClampMaxTensor",
    "aclnnConstantPadNd",
    "aclnnForeachAddScalarList",
    "aclnnInplaceClampMaxTensor",
    "aclnnInplaceFillScalar",
    "aclnnReplicationPad1d",
]
# Each night's CANN release, the simulator's faults, and the exit code that the story needs.
WEEK = {
    "monday": ("9.0", [], 0),
    "tuesday": ("9.0", ["dropped-dtype"], 1),
    "wednesday": ("9.0", ["dropped-dtype"], 0),
    "thursday": ("9.0", ["dropped-dtype", "drift"], 0),
    "friday": ("9.0", ["dropped-dtype", "drift"], 0),
    "saturday": ("9.0", ["dropped-dtype", "drift"], 0),
    "sunday": ("9.1", ["coarser", "tail-unwritten"], 1),
}


def opconform(folder: Path, *arguments: str, expect: int = 0) -> str:
    program = shutil.which("opconform", path=sysconfig.get_path("scripts")) or "opconform"
    done = subprocess.run([program, *arguments], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != expect:
        sys.exit(f"{done.stdout[-3000:]}{done.stderr}\nopconform {' '.join(arguments)} exited {done.returncode}")
    return done.stdout + done.stderr


def model_to_record(folder: Path) -> list[str] | None:
    if importlib.util.find_spec("torch_npu"):
        return [sys.executable, str(WORKLOADS / "llama.py")]
    if not shutil.which("c++"):
        return None
    build = ["sh", str(WORKLOADS / "build.sh"), "decoder"]
    subprocess.run(build, cwd=folder, env=os.environ | simulator.environment(cann="9.0"), check=True)
    return ["./decoder"]


def check_upgrade(folder: Path, model: list[str]) -> None:
    old, new = ["--simulate", "--sim-cann=9.0"], ["--simulate", "--sim-cann=9.1", "--sim-fault=minimum-one-element"]
    steps = [
        (["record", *old, "--out", "my-model", "--", *model], 0),
        (["run", "my-model", "--out=before", *old], 0),
        (["run", "my-model", "--out=after", *new], 0),
        (["diff", "before", "after", "--out=upgrade"], 1),
    ]
    for words, code in steps:
        print(f"$ opconform {shlex.join(words)}", flush=True)
        print(opconform(folder, *words, expect=code), flush=True)


def play(folder: Path, tier: str) -> None:
    (folder / "known-failures.toml").write_text("format = 1\n", encoding="utf-8")
    for night, (cann, faults, code) in WEEK.items():
        print(f"{night.capitalize()}: CANN {cann}, {', '.join(faults) or 'no fault'}", flush=True)
        options = [f"--op={op}" for op in OPERATORS] + [f"--sim-fault={fault}" for fault in faults]
        options += ["--simulate", f"--sim-cann={cann}", f"--tier={tier}", "--known-failures=known-failures.toml"]
        opconform(folder, "run", *options, f"--out={night}", expect=code)
        if night == "tuesday":
            opconform(folder, "known", night, "--out=known-failures.toml", "--reason=Refused since Tuesday's patch")
    opconform(folder, "report", *WEEK, "--out=report")
    print("\n" + opconform(folder, "diff", "saturday", "sunday", "--out=diff", expect=1))


def take_screenshots(folder: Path, target: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, last_section in (("report", "#trends"), ("diff", "#known")):
            page = browser.new_page(viewport={"width": 1240, "height": 800})
            page.goto((folder / name / "index.html").as_uri())
            bottom = page.eval_on_selector(last_section, "section => section.getBoundingClientRect().bottom")
            clip = {"x": 0, "y": 0, "width": 1240, "height": bottom + 14}
            page.screenshot(path=target / f"{name}.png", full_page=True, clip=clip)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs", time.strftime("demo-%Y%m%d-%H%M%S")), metavar="DIR")
    parser.add_argument("--tier", default="smoke")
    parser.add_argument("--screenshots", type=Path, metavar="DIR", help="also save both pages there as PNG files")
    args = parser.parse_args()
    folder = args.out.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        parser.error(f"{args.out} already exists. Choose a new --out.")
    folder.mkdir(parents=True, exist_ok=True)
    pages = {"The week's report": "report", "Sunday's upgrade check": "diff"}
    if model := model_to_record(folder):
        check_upgrade(folder, model)
        pages = {"The model's upgrade check": "upgrade", **pages}
    else:
        print("No model is recorded: the examples need torch_npu or a C++ compiler.\n")
    play(folder, args.tier)
    if args.screenshots:
        take_screenshots(folder, args.screenshots)
    for title, name in pages.items():
        print(f"{title}: {folder / name / 'index.html'}")


if __name__ == "__main__":
    main()
