"""As much of protobuf's wire format as finds a few fields and adds one.

lc0's schema is GPL, and importing `onnx` would cost each process more than loading a small network does.
"""

from collections.abc import Iterator

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class NotProtobuf(ValueError):
    pass


def messages_at(message: bytes | memoryview, *path: int) -> Iterator[memoryview]:
    """Each inner message or string that these field numbers lead to."""
    if not path:
        yield memoryview(message)
        return
    for number, value in _fields(memoryview(message)):
        if number == path[0] and isinstance(value, memoryview):
            yield from messages_at(value, *path[1:])


def texts_at(message: bytes | memoryview, *path: int) -> list[str]:
    return [bytes(value).decode(errors="replace") for value in messages_at(message, *path)]


def numbers_at(message: bytes | memoryview, *path: int) -> list[int]:
    fields = (field for inner in messages_at(message, *path[:-1]) for field in _fields(inner))
    return [value for number, value in fields if number == path[-1] and isinstance(value, int)]


def nested(content: bytes, *path: int) -> bytes:
    """A message that holds only this, at this path. Appended to another message, it is merged into it."""
    for number in reversed(path):
        content = _varint(number << 3 | _SIZED) + _varint(len(content)) + content
    return content


def _fields(message: memoryview) -> Iterator[tuple[int, int | memoryview]]:
    place = 0
    while place < len(message):
        key, place = _read_varint(message, place)
        number, kind = divmod(key, 8)
        if not number or kind not in (_VARINT, _SIZED, *_FIXED_BYTES):
            raise NotProtobuf
        size, place = (_FIXED_BYTES[kind], place) if kind in _FIXED_BYTES else _read_varint(message, place)
        if kind == _VARINT:
            yield number, size
            continue
        content, place = message[place : place + size], place + size
        if place > len(message):
            raise NotProtobuf
        yield number, content if kind == _SIZED else int.from_bytes(content, "little")


def _read_varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise NotProtobuf


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
