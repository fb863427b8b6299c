"""Times what is queued on a stream by the device's own clock."""

from ctypes import byref, c_float, c_void_p

from .libraries import Libraries

_FUNCTIONS = ("aclrtCreateEvent", "aclrtRecordEvent", "aclrtEventElapsedTime", "aclrtDestroyEvent")


class Stopwatch:
    """It never fails a call. Where events are missing or once go wrong, it gives no more times."""

    def __init__(self, cann: Libraries, stream: c_void_p) -> None:
        self._cann, self._stream = cann, stream
        self._works = all(map(cann.has, _FUNCTIONS))
        self._events: list[c_void_p] = []

    def mark(self) -> None:
        """Before the work, and after it. Each mark is a new event, as CANN promises reuse only for another kind."""
        if not self._works:
            return
        event = c_void_p()
        self._works = self._cann.aclrtCreateEvent(byref(event)) == 0
        if self._works:
            self._events.append(event)
            self._works = self._cann.aclrtRecordEvent(event, self._stream) == 0

    def read(self) -> float | None:
        """The seconds between the two marks, once the stream has been synchronised."""
        milliseconds = c_float()
        if self._works:
            self._works = self._cann.aclrtEventElapsedTime(byref(milliseconds), *self._events) == 0
        while self._events:
            self._cann.aclrtDestroyEvent(self._events.pop())
        if self._works and 0 <= milliseconds.value < float("inf"):
            return milliseconds.value / 1000
        return None
