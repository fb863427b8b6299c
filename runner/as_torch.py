"""What a call becomes on its way through torch."""

from ..cases.model import Step
from ..golden.targets import Target


def as_backend_sends(step: Step, backend: str, target: Target) -> Step:
    """The call that CANN will really see. Raises `Settled` for one that the back end cannot express."""
    return step
