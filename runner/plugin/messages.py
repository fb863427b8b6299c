"""What a process that runs cases tells the one that records them. With pytest-xdist they are not the same."""

from msgspec import Struct

from ...reports.results import RunInfo

# The attributes of pytest's test reports that carry a result's line, a worker's `Update`, CANN's logs and kept values.
RESULT_ATTRIBUTE = "opconform_result"
UPDATE_ATTRIBUTE = "opconform_update"
LOGS_ATTRIBUTE = "opconform_logs"
VALUES_ATTRIBUTE = "opconform_values"
# The key of xdist's `workerinput`.
WORKER_KEY = "opconform"


class Assignment(Struct):
    """What a worker is told as it starts."""

    number: int  # among the workers that see the same cards
    done: list[str]  # the cases that have a result already
    seconds_left: float
    parent: int | None = None  # the controller's process, if it is on the same host


class Greeting(Struct):
    """Sent once the cases are collected. It has neither an info nor an error if there were no case files."""

    info: RunInfo | None = None
    error: str | None = None
    files: dict[str, tuple[str, str]] = {}  # a case file's node id -> its path as shown, and its operator


class Update(Struct):
    """What a worker has learnt since it last spoke."""

    libraries: dict[str, str] = {}
    prototypes: dict[str, str] = {}
    notes: list[str] = []
    error: str | None = None  # the node can no longer be used
