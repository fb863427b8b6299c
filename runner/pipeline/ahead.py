"""The call of the next case, which is staged and launched while the present case is still being judged.

The device process sees the same calls in the same order as without it, and never has more than one to answer.
Whatever is unusual drops the call, and the case then begins anew when its turn comes.
"""

from dataclasses import dataclass

from ..device.arena import Arena
from ..node.device_process import DeviceProcess
from .trial import GoldenSource, Job, Trial

_PATIENCE_SECONDS = 1.0


@dataclass
class Following:
    """A case of one call that comes next, and how far that call has come."""

    job: Job
    source: GoldenSource
    trial: Trial

    def is_for(self, job: Job) -> bool:
        """A call in a process that has been replaced since counts for nothing."""
        is_same = job.case is self.job.case and job.id == self.job.id and job.settings is self.job.settings
        return is_same and self.trial.is_staged and (self.trial.process is None or self.trial.process.alive)

    def stage(self, arena: Arena) -> None:
        trial = self.trial
        trial.arena, trial.is_ahead = arena, True
        trial.skip_lap()
        try:
            trial.stage(self.source.plan(trial))
        except Exception:
            self.drop()  # it will be raised again in the case's turn

    def launch(self, process: DeviceProcess) -> None:
        """A call that is to be refused waits for its turn, so that CANN's complaint is not in another case's log."""
        if self.trial.is_staged and self.trial.golden is not None:
            self.trial.send_to(process)

    def finish(self, present: Trial | None) -> bool:
        """Leaves the card and the host's memory to whoever looks into a failure. Says whether the call went wrong."""
        self.trial.claims.close()
        if self.trial.process is None or not self.trial.process.alive:
            self.drop()
            return False
        self.trial.skip_lap()
        reply = self.trial.process.wait(self.trial.timeout)
        waited = self.trial.lap("device")
        self.trial.seconds_ahead += waited
        if present is not None:
            present.seconds_ahead -= waited
        return reply.stage != "done"

    def drop(self) -> None:
        """A process that has made a call which no case accounts for is not used again."""
        self.trial.is_staged = False
        self.trial.claims.close()
        if self.trial.process is not None and self.trial.process.alive:
            self.trial.process.wait(_PATIENCE_SECONDS)
            self.trial.process.stop()
