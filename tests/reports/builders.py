"""Results and run directories for the tests, and a way to call a command in this process."""

import argparse
import importlib

import msgspec

from opconform.reports.results import Digests, ErrorMap, Finding, Metrics, Result, RunInfo
from opconform.reports.runs import write_info

HOSTILE = [
    "</script><script>window.hacked=1</script>",
    '<img src=x onerror="window.hacked=1">',
    "' onmouseover='window.hacked=1",
    "<!--<script>",
    '=HYPERLINK("http://example.invalid","x")',
    "+1+1",
    "-2+3",
    "@SUM(A1)",
    "\t=1+1",
    "<r><t>rich</t></r>",
    "a|b\n# heading",
    "[link](http://example.invalid) ![i](x) **bold** _it_ `code` ~~gone~~ www.example.invalid",
    "{{ 7 * 7 }} &amp; \\",
    "\x1b[2Jclear\x00",
    "边界 用例",
]


def passing(id="a", *, op="aclnnAdd", outputs="o", inputs="i", golden="g", used=None, **fields):
    fields = {"dtype": "float16", "status": 0, "expected": "values", "findings": [], "verdict": "pass"} | fields
    fields.setdefault("metrics", Metrics(elements=8, allowance_used=used) if outputs else None)
    return Result(id=id, file="cases.json", op=op, digests=Digests(inputs, golden, outputs), **fields)


def failing(id="a", *, kinds=("values",), pattern=None, message="3 of 8 elements differ\nout[5] is 0", **fields):
    where = ErrorMap(2, 4, ["...9", "..19"]) if pattern else None
    findings = [Finding(kind, message, pattern, where) for kind in kinds]
    defaults = {"verdict": "fail", "outputs": "bad", "findings": findings, "rerun": f"opconform run --case {id}"}
    return passing(id, **defaults | fields)


def refused(id="a", **fields):
    return passing(id, **{"status": 161002, "expected": "refusal", "outputs": None} | fields)


def wrongly_refused(id="a", **fields):
    return failing(id, **{"kinds": ["status"], "status": 161002, "outputs": None} | fields)


def without_verdict(id="a", verdict="skip", kind="not_supported", **fields):
    fields = {"status": None, "outputs": None, "findings": [Finding(kind, "no bfloat16 here")]} | fields
    return passing(id, verdict=verdict, **fields)


def not_launched(id="a", **fields):
    return without_verdict(id, kind="not_launched", **{"status": 0, "expected": "disputed"} | fields)


def excused(id="a", *, kind="values", **fields):
    """A pass that an override made of a failure."""
    warning = Finding(kind, "3 of 8 elements differ", excused_by="good enough")
    return passing(id, **{"outputs": "bad", "warnings": [warning], "overrides": ["good enough"]} | fields)


def crashed(id="a", verdict="crash", **fields):
    return failing(id, verdict=verdict, kinds=[verdict], outputs=None, status=None, **fields)


def run_info(**fields):
    defaults = {"format": 1, "backend": "aclnn", "simulated": False, "soc": "Ascend910B3", "product": "A2"}
    return RunInfo(**defaults | {"cann": "9.0.0", "complete": True} | fields)


def write_run(directory, results, **info):
    directory.mkdir(parents=True)
    write_info(directory, run_info(**info))
    (directory / "results.jsonl").write_bytes(b"".join(msgspec.json.encode(result) + b"\n" for result in results))
    return directory


def hostile_run(directory, verdict="fail"):
    """A run with hostile text wherever a user or a library can put text."""
    results = [
        failing(text, op=text, dtype=text, shapes=text, pattern=text, message=text, rerun=text, overrides=[text],
                warnings=[Finding(text, text)], used=2.0)
        if verdict == "fail" else passing(text, op=text, dtype=text, used=0.1)
        for text in HOSTILE
    ]  # fmt: skip
    results += [without_verdict(f"skip {text}", findings=[Finding(text, text)]) for text in HOSTILE]
    everything = verdict + " ".join(HOSTILE)
    return write_run(
        directory,
        results,
        **dict.fromkeys(("cann", "soc", "driver", "host", "started", "standard"), everything),
        notes=HOSTILE,
        libraries={text: text + verdict for text in HOSTILE},
        prototypes={text: text + verdict for text in HOSTILE},
        overrides=[{"op": text, "reason": text} for text in HOSTILE],
        known_failures=[{"case": text, "kind": "crash", "reason": text} for text in HOSTILE],
    )


def command(name, *arguments):
    module = importlib.import_module(f"opconform.reports.commands.{name}")
    parser = argparse.ArgumentParser()
    module.add_arguments(parser)
    return module.main(parser.parse_args(list(map(str, arguments))))
