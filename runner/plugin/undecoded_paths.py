"""Lets a path that is not in the locale's encoding travel to and from pytest-xdist's workers.

Python keeps such a path's bytes as lone surrogates, which execnet refuses to send. This module runs at both ends.
"""

from typing import Any


def let_through(channel_class: Any) -> None:
    # On another host execnet is not imported, but run from the source that it was sent.
    execnet = channel_class.send.__globals__

    def write(serializer: Any, text: str) -> None:
        serializer._write_byte_sequence(text.encode("utf-8", "surrogatepass"))

    def read(unserializer: Any) -> None:
        unserializer.stack.append(unserializer._read_byte_string().decode("utf-8", "surrogatepass"))

    execnet["_Serializer"]._write_unicode_string = write
    execnet["Unserializer"].num2func[execnet["opcode"].PY3STRING] = read


if __name__ == "__channelexec__":
    let_through(type(globals()["channel"]))
