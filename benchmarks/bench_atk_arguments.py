"""Do the arguments of ATK suites reach a shared library that is generated from CANN's prototypes?

    python benchmarks/bench_atk_arguments.py --prototypes FILE ... -- CHECKOUT ...

A prototype file maps each operator to its list of {name, c_type}; later files outrank earlier ones. Without one, the
prototypes are read from the checkouts' headers. What the library received is compared with what the executor's hooks
handed over, and with the case file itself wherever no hook edits the inputs.
"""

import argparse
import json
import os
import struct
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from opconform.cases.discovery import find_case_files
from opconform.cases.loader import load_cases
from opconform.executors.contract.call import Scalar
from opconform.golden.dtypes import DTYPES, DType
from opconform.runner.atk.messages import Planned, TensorArgument
from opconform.runner.atk.process import ExecutorProcess
from opconform.runner.node.headers import parse_header
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from recording_cann import RECORDED_ELEMENTS, RecordingCann

BY_CODE = {dtype.code: dtype for dtype in DTYPES}
PACKING = {"bool": "?", "float": "f", "double": "d", "int": "i", "aclDataType": "i", "int8_t": "b", "uint8_t": "B"}
PACKING |= {"int32_t": "i", "uint32_t": "I", "int64_t": "q", "uint64_t": "Q"}


def read_prototypes(files, checkouts):
    found = {}
    for file in files:
        found |= {op: [p["c_type"] for p in own[:-2]] for op, own in json.loads(file.read_text()).items()}
    for header in (header for checkout in checkouts if not files for header in sorted(checkout.rglob("acl*.h"))):
        for op, prototype in parse_header(header.read_text(errors="replace")).items():
            found[op] = [f"const {p.c_type}" if p.const else p.c_type for p in prototype.parameters]
    return found


def received(argument):
    """As Python values. A tensor stays as it was recorded."""
    if argument is None or argument["kind"] == "aclTensor*":
        return argument
    if "members" in argument:
        return list(map(received, argument["members"]))
    data = bytes.fromhex(argument["bytes"])
    if argument["kind"] == "char*":
        return data.decode()
    if argument["kind"] in PACKING:
        return struct.unpack(PACKING[argument["kind"]], data)[0]
    dtype = BY_CODE[argument["dtype"]]
    values = dtype.decode(np.frombuffer(data, dtype.storage)).tolist()
    return values[0] if argument["kind"] == "aclScalar*" else values


def same_number(found, due, rtol=2**-23):
    if isinstance(found, int) and isinstance(due, int):
        return (found - due) % 2**64 == 0  # C takes a negative number for a large unsigned one
    return found == due or (found != found and due != due) or abs(found - due) <= rtol * abs(due)


def is_as_planned(found, due):
    if isinstance(found, list):
        due = due if isinstance(due, list) else [due]
        return len(found) == len(due) and all(map(is_as_planned, found, due))
    if isinstance(due, TensorArgument):
        described = (found["dtype"], found["shape"], found["format"]) == (due.dtype.code, list(due.shape), due.format)
        if due.bits is None or 0 in found["strides"]:
            return described
        return described and found["bytes"] == due.bits[:RECORDED_ELEMENTS].tobytes().hex()
    due = due.value if isinstance(due, Scalar) else due
    if due is None:
        return not found
    return found == due if isinstance(due, str) else same_number(found, due)


def is_as_written(found, written):
    """Reads the file's JSON anew, so that it owes nothing to the loader but the names of dtypes."""
    if isinstance(found, list):
        members = written.members * (len(found) if len(written.members) == 1 else 1)
        return len(found) == len(members) and all(map(is_member_as_written, found, members))
    return is_member_as_written(found, written.members[0])


def is_member_as_written(found, member):
    values = member.written["range_values"]
    values = values if isinstance(values, list) else [values]
    if values == ["default"]:
        return found is None
    if member.kind == "tensor":
        shape = [0] if values == ["null"] else member.written["shape"]
        if (found["dtype"], found["shape"]) != (member.dtype.code, shape):
            return False
        found = member.dtype.decode(np.frombuffer(bytes.fromhex(found["bytes"]), member.dtype.storage)).real.tolist()
    elif not isinstance(member.dtype, DType):
        return found in values or member.dtype != "string"
    if len(values) > 2 or not all(type(value) in (int, float) for value in values) or member.dtype.kind == "bool":
        return True
    low, high = (
        min(max(bound, member.dtype.limits[0]), member.dtype.limits[1]) for bound in (min(values), max(values))
    )
    if member.dtype.is_inexact:
        slack = member.dtype.part.smallest + member.dtype.part.epsilon * max(abs(low), abs(high))
    else:
        slack = 0 if all(type(value) is int for value in values) else 1
    return all(low - slack <= value <= high + slack for value in (found if isinstance(found, list) else [found]))


def trouble_with(case, call, c_types, planned):
    kinds = [argument and argument["kind"] for argument in call]
    if any(kind not in (None, c_type.removeprefix("const ")) for kind, c_type in zip(kinds, c_types, strict=True)):
        return f"the library received {kinds}"
    values = list(map(received, call))
    pairs = enumerate(zip(values, planned.arguments, strict=True) if planned else (), 1)
    if wrong := [position for position, (found, due) in pairs if not is_as_planned(found, due.value)]:
        return f"arguments {wrong} are not those that the executor gave"
    if not any("init_by_input_data" in module.read_text(errors="replace") for module in case.atk.modules):
        inputs = [one for one in case.atk.arguments if not one.is_hint]
        if wrong := [n for n, pair in enumerate(zip(values, inputs, strict=False), 1) if not is_as_written(*pair)]:
            return f"arguments {wrong} are not those of the file"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="*", type=Path)
    parser.add_argument("--prototypes", nargs="*", type=Path, default=[])
    parser.add_argument("--smallest", type=int, default=3)
    args = parser.parse_args()
    if not args.checkouts:
        print("Nothing was measured. Name checkouts that hold ATK suites, such as ops-math and ops-nn.")
        return
    prototypes = read_prototypes(args.prototypes, args.checkouts)
    plans, ask = [], ExecutorProcess.ask

    def listening(*arguments):
        answer = ask(*arguments)
        if isinstance(answer, Planned):
            plans.append(answer)
        return answer

    ExecutorProcess.ask = listening
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        operators = {op: ([(t, f"p{n}") for n, t in enumerate(types)], "") for op, types in prototypes.items()}
        cann = RecordingCann(Path(folder, "cann"), operators)
        os.environ["ASCEND_HOME_PATH"] = str(cann.root)
        settings = Settings(Path(folder), no_cache=True, smallest=args.smallest, max_case_bytes=256 << 20)
        with open_worker(settings) as worker:
            # The library computes nothing, so every case fails, and the worker would restart its device process.
            worker.cards.stop, stop = (lambda: None), worker.cards.stop
            for file in (file for file in find_case_files(args.checkouts).prefixes if file.name.startswith("atk_")):
                troubles = []
                for case in load_cases(file, settings.selection()):
                    if case.op not in prototypes:
                        continue
                    plans.clear()
                    result, calls = worker.run(case, case.name, file.name), cann.take_calls()
                    cause = result.findings[0] if result.findings else None
                    if calls:
                        troubles.append(trouble_with(case, calls[0], prototypes[case.op], plans and plans[0]))
                        if result.verdict == "error":
                            print(f"{file.name}/{case.name}: after the call: {cause.message.splitlines()[0]}")
                    elif result.digests.golden and not (cause.kind == "not_supported" and " on A2 " in cause.message):
                        troubles.append(cause.message)
                if troubles:
                    counts["files"] += 1
                if troubles and not any(troubles):
                    counts["right"] += 1
                for trouble in list(filter(None, troubles))[:1]:
                    print(f"{file.name}: {trouble}", flush=True)
            worker.cards.stop = stop
    share = counts["right"] / max(counts["files"], 1)
    print(f"{counts['right']} of {counts['files']} files with a golden and a prototype are right ({share:.1%})")


if __name__ == "__main__":
    main()
