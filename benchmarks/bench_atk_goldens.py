"""For how many ATK case files does `opconform check --smallest 3` give every golden?

python benchmarks/bench_atk_goldens.py CHECKOUT ...
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="*", type=Path)
    parser.add_argument("--run", type=Path, help="count in this finished run of those checkouts, and make no new one")
    args = parser.parse_args()
    if not args.checkouts:
        print("Nothing was measured. Name checkouts that hold ATK suites, such as ops-math and ops-nn.")
        return
    checkouts = [checkout.absolute() for checkout in args.checkouts]
    with tempfile.TemporaryDirectory() as folder:
        run = args.run or Path(folder, "run")
        if args.run is None:
            command = [sys.executable, "-m", "opconform", "check", *checkouts, "--smallest=3", f"--out={run}"]
            subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False)
        results = defaultdict(list)
        for result in map(json.loads, (run / "results.jsonl").read_text(encoding="utf-8").splitlines()):
            results[Path(result["file"])].append(result)
    files = sorted(file for checkout in checkouts for file in checkout.rglob("atk_*.json"))
    good = 0
    for file in files:
        causes = [result["findings"][0]["message"] for result in results[file] if result["verdict"] != "pass"]
        if causes or not results[file]:
            print(f"{file.name}: {causes[0].splitlines()[0] if causes else 'it was not loaded'}")
        else:
            good += 1
    print(f"{good} of {len(files)} atk_*.json files give their goldens")


if __name__ == "__main__":
    main()
