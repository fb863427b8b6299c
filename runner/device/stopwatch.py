"""Times what is queued on a stream by the device's own clock."""

from ctypes import byref, c_float, c_void_p

from .libraries import Libraries

_FUNCTIONS = ("aclrtCreateEvent", "aclrtRecordEvent", "aclrtEventElapsedTime", "aclrtDestroyEvent")
# CANN promises that an event can be recorded again only for those that this function makes.
_CREATE_LASTING = "aclrtCreateEventExWithFlag"
_TIME_LINE = 0x8


class Stopwatch:
    """It never fails a call. Where events are missing or once go wrong, it gives no more times."""

    def __init__(self, cann: Libraries, stream: c_void_p) -> None:
        self._cann, self._stream = cann, stream
        self._works = all(map(cann.has, _FUNCTIONS))
        self._keeps_events = cann.has(_CREATE_LASTING)
        self._events: list[c_void_p] = []
        self._marks = 0

    def mark(self) -> None:
        """Before the work, and after it."""
        if self._works and self._marks == len(self._events):
            self._add_event()
        if self._works:
            self._works = self._cann.aclrtRecordEvent(self._events[self._marks], self._stream) == 0
            self._marks += 1

    def _add_event(self) -> None:
        event = c_void_p()
        if self._keeps_events:
            self._keeps_events = getattr(self._cann, _CREATE_LASTING)(byref(event), _TIME_LINE) == 0
        self._works = self._keeps_events or self._cann.aclrtCreateEvent(byref(event)) == 0
        if self._works:
            self._events.append(event)

    def read(self) -> float | None:
        """The seconds between the two marks, once the stream has been synchronised."""
        milliseconds, self._marks = c_float(), 0
        if self._works:
            self._works = self._cann.aclrtEventElapsedTime(byref(milliseconds), *self._events) == 0
        if not self._keeps_events:
            self.close()
        if self._works and 0 <= milliseconds.value < float("inf"):
            return milliseconds.value / 1000
        return None

    def close(self) -> None:
        while self._events:
            self._cann.aclrtDestroyEvent(self._events.pop())
