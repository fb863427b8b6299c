"""What release 0.1 kept only inside its rerun commands."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from opconform.reports.released import with_paths
from opconform.reports.runs import read_info, read_results

RUN = Path(__file__).with_name("project") / "runs/faulty"
INFO = read_info(RUN)
FAILED = next(result for result in read_results(RUN) if result.id == "edges/tail")


def test_the_folder_and_the_plugins_are_recovered():
    info = with_paths(INFO, FAILED)
    assert (info.folder, info.options["plugin"]) == ("/home/ci/project", ["/home/ci/project/plugins"])


def test_a_file_that_was_recorded_whole_tells_no_folder():
    assert with_paths(INFO, replace(FAILED, file="/home/ci/project/cases/edges.json")).folder is None


@pytest.mark.parametrize("rerun", [None, "opconform", "opconform run 'unclosed"])
def test_a_damaged_command_changes_nothing(rerun):
    assert with_paths(INFO, replace(FAILED, rerun=rerun)) == INFO


def test_a_run_that_has_its_folder_is_left_alone():
    today = replace(INFO, folder="/elsewhere")
    assert with_paths(today, FAILED) == today
