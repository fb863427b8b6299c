"""Small suites in ATK's style."""

import json
import textwrap

HEAD = """\
import ctypes
import torch
from atk.configs.results_config import AccuracyConfig, OutputData
from atk.tasks.api_execute import register
from atk.tasks.api_execute.aclnn_base_api import AclnnBaseApi
from atk.tasks.api_execute.base_api import BaseApi
from atk.tasks.backends.lib_interface.acl_wrapper import AclFormat, TensorPtr
from atk.tasks.post_process import ACCURACY_REGISTRY
from atk.tasks.post_process.base_compare import BaseAccuracyCompare
"""


def tensor(name="input", dtype="fp32", shape=(4, 8), values=(1, 5), kind="tensor", **more):
    values = list(values) if isinstance(values, tuple) else values
    return {
        "name": name,
        "type": kind,
        "required": True,
        "dtype": dtype,
        "shape": shape,
        "range_values": values,
        **more,
    }


def attr(name, dtype, values, kind="attr"):
    return tensor(name, dtype, None, values, kind)


def case(op, inputs, name="torch.neg", acc="single_bm", **more):
    return {"name": name, "aclnn_name": op, "api_type": "function", "standard": {"acc": acc}, "inputs": inputs, **more}


def write_suite(folder, cases, executor=None, stem="aclnnDemo"):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"atk_{stem}.json"
    path.write_text(json.dumps([{"id": number, **one} for number, one in enumerate(cases)]), encoding="utf-8")
    if executor is not None:
        (folder / f"executor_{stem}.py").write_text(HEAD + textwrap.dedent(executor), encoding="utf-8")
    return path


def golden(name, *lines):
    body = "\n        ".join(lines)
    head = f'@register("{name}")\nclass Golden(BaseApi):\n    def __call__(self, data, with_output=False):\n'
    return f"{head}        x = next(iter(data.kwargs.values()), None)\n        {body}\n"


def run_suite(worker, path):
    from opconform.cases.loader import load_cases

    return [worker.run(one, one.name, path.name) for one in load_cases(path, worker.settings.selection())]


def outcome(result):
    return (result.verdict, *(finding.kind for finding in result.findings))
