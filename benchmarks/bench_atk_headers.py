"""Does the header parser agree with a list of prototypes, on the headers that a release has checked in?

    python benchmarks/bench_atk_headers.py --tag v9.1.0 --prototypes FILE CHECKOUT ...

The file maps each operator to its list of {name, c_type}, the last two parameters included.
"""

import argparse
import io
import json
import subprocess
import tarfile
from pathlib import Path

from opconform.runner.node.headers import parse_header


def headers(checkout, tag):
    archive = subprocess.run(["git", "-C", checkout, "archive", tag, "*/acl*.h"], capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        for member in files:
            if member.isfile() and not {"experimental", "tests", "examples"} & set(member.name.split("/")):
                yield member.name, files.extractfile(member).read().decode(errors="replace")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="*", type=Path)
    parser.add_argument("--tag", default="HEAD")
    parser.add_argument("--prototypes", type=Path)
    args = parser.parse_args()
    if not args.checkouts or not args.prototypes:
        print("Nothing was measured. Name git checkouts of CANN's operators, and a file of --prototypes.")
        return
    listed = json.loads(args.prototypes.read_text())
    seen, wrong = set(), set()
    for name, text in (header for checkout in args.checkouts for header in headers(checkout, args.tag)):
        for op, prototype in parse_header(text).items():
            seen.add(op)
            found = [
                {"name": p.name, "c_type": f"const {p.c_type}" if p.const else p.c_type} for p in prototype.parameters
            ]
            if found != listed.get(op, [])[:-2]:
                wrong.add(op)
                print(f"{name}: {prototype} is not as listed")
    print(f"{len(seen - wrong)} of the {len(listed)} listed operators agree, and {len(wrong)} differ")
    if absent := sorted(listed.keys() - seen):
        print(f"{len(absent)} are in no header of these checkouts: {', '.join(absent)}")


if __name__ == "__main__":
    main()
