"""What a process that runs cases tells the one that records them. With pytest-xdist they are not the same."""

from msgspec import Struct

from ..reports.results import RunInfo

# The attributes of pytest's test reports that carry a result's line, and a worker's `Update`.
RESULT_ATTRIBUTE = "opconform_result"
UPDATE_ATTRIBUTE = "opconform_update"
# The key of xdist's `workerinput`.
WORKER_KEY = "opconform"


class Greeting(Struct):
    """Sent once the cases are collected. It has neither an info nor an error if there were no case files."""

    info: RunInfo | None = None
    error: str | None = None


class Update(Struct):
    """What a worker has learnt since it last spoke."""

    libraries: dict[str, str] = {}
    prototypes: dict[str, str] = {}
    notes: list[str] = []
    error: str | None = None  # the node can no longer be used
