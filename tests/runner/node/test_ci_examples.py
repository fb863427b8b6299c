"""The example jobs set CANN up in a shell that stops at the first error."""

import re
import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples/ci"


@pytest.mark.parametrize("name", ["Jenkinsfile", "github-actions.yml", "gitlab-ci.yml"])
@pytest.mark.parametrize(("script", "code"), [("found=$(false)\nexport READY=1\n", 0), (None, 4)])
def test_a_job_survives_an_error_inside_set_env_but_not_its_absence(tmp_path, name, script, code):
    if script:
        (tmp_path / "set_env.sh").write_text(script)
    (line,) = re.findall(r'source "\$CANN_ENV".*', (EXAMPLES / name).read_text())
    job = f"CANN_ENV=./set_env.sh\n{line}\ntest $READY"
    assert subprocess.run(["bash", "-eo", "pipefail", "-c", job], cwd=tmp_path, capture_output=True).returncode == code


@pytest.mark.parametrize(("script", "page"), [("upgrade.sh", "diff/summary.md"), ("nightly.sh", "summary.md")])
def test_a_script_that_cannot_set_cann_up_leaves_no_earlier_verdict(tmp_path, script, page):
    earlier = tmp_path / "out" / page
    earlier.parent.mkdir(parents=True)
    earlier.write_text("Approved")
    done = subprocess.run(["bash", EXAMPLES / script, "nowhere.sh", "other", "out"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, earlier.exists()) == (4, False)
