"""For how many of TTK's aclnn-mode files does `opconform check` give goldens, and what keeps the rest from it?

python benchmarks/bench_ttk_goldens.py CHECKOUT ...
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path


def aclnn_files(checkout):
    """Told without opconform's reader, so that a file which that misses counts against it."""
    for file in sorted(checkout.rglob("*.csv")):
        header, _, rows = file.read_bytes().partition(b"\n")
        if b"api_name" in header and b",aclnn" in rows:
            yield file


def results_by_file(files):
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        command = [sys.executable, "-m", "opconform", "check", *files, f"--out={run}"]
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False)
        results = defaultdict(list)
        for result in map(json.loads, (run / "results.jsonl").read_text(encoding="utf-8").splitlines()):
            results[Path(result["file"])].append(result)
        return results


def cause_of(result):
    return result["findings"][0]["message"].splitlines()[0].replace(result["file"], "the file")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="*", type=Path)
    files = [file for checkout in parser.parse_args().checkouts for file in aclnn_files(checkout.absolute())]
    if not files:
        print("Nothing was measured. Name checkouts that hold TTK suites, such as ops-math and ops-nn.")
        return
    results = results_by_file(files)
    whole = partial = goldens = 0
    for file in files:
        causes = Counter(cause_of(result) for result in results[file] if result["verdict"] != "pass")
        given = len(results[file]) - causes.total()
        goldens += given
        if given and causes:
            partial += 1
        elif given:
            whole += 1
        print(f"{file.name}: {given} of {len(results[file])}")
        for cause, count in causes.most_common():
            print(f"    {count}: {cause}")
    print(f"Of {len(files)} files, {whole} give every golden and {partial} give some.")
    print(f"{goldens} of {sum(map(len, results.values()))} cases give theirs.")


if __name__ == "__main__":
    main()
