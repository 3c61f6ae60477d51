"""Reading a pickle as plain data.

`pickle.Unpickler` will not do, even with `find_class` restricted: a few crafted bytes make it
allocate gigabytes for its memo, and hashing a deeply nested key overflows the C stack. Here nothing
is imported or called, only strings are hashed, and NumPy never sees a pickled state.
"""

import io
import math
import pickletools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

# A batch takes about 3 operations for each image of 3,072 bytes. The limit keeps the objects that
# a crafted file builds to about the file's own size.
_FREE_OPERATIONS = 10_000
_BYTES_PER_OPERATION = 100
_LONGEST_NAME = 100

# BINSTRING, BINBYTES, BINBYTES8 and BYTEARRAY8, with the width of their length fields.
_LONG_BYTES = {ord("T"): 4, ord("B"): 4, 0x8E: 8, 0x96: 8}
_QUOTED_STRING = ord("S")

_KNOWN_GLOBAL = re.compile(
    r"numpy\.(dtype|ndarray|_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer))"
    r"|_codecs\.encode|(__builtin__|builtins)\.bytes"
)
_LITERAL = re.compile(r".*(INT|LONG|FLOAT|STRING|BYTES|UNICODE)\d?")
_LITERALS = {opcode.name for opcode in pickletools.opcodes if _LITERAL.fullmatch(opcode.name)}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


@dataclass(slots=True, eq=False, repr=False)
class _Call:
    """A call that the pickle asks for, written down instead of made."""

    function: str
    arguments: Any
    state: Any = None


def _operations(content: bytes) -> Iterator[tuple[str, Any]]:
    """Each operation's name and argument. Long byte strings are views, not copies."""
    stream, view = io.BytesIO(content), memoryview(content)
    decoded = pickletools.genops(stream)
    for _ in range(_FREE_OPERATIONS + len(content) // _BYTES_PER_OPERATION):
        position = stream.tell()
        if position >= len(content):
            raise EOFError("the pickle ends early")
        code = content[position]
        if code in _LONG_BYTES:
            start = position + 1 + _LONG_BYTES[code]
            end = start + int.from_bytes(view[position + 1 : start], "little")
            stream.seek(min(end, len(content)))
            yield "BINBYTES", view[start:end]
        elif code == _QUOTED_STRING:  # pickletools takes these for ASCII
            yield "STRING", stream.readline().rstrip()[2:-1].decode("unicode_escape")
        else:
            try:
                opcode, argument, _position = next(decoded)
            except ValueError as error:
                raise EOFError(f"the pickle breaks off at byte {position:,}") from error
            yield opcode.name, argument
    raise ValueError("the pickle holds far more objects than a batch of its size")


def _text(value: Any) -> str:
    """A short string, whether Python 2 or 3 wrote it and as text or bytes; otherwise ''."""
    value = _unwrapped(value)
    if not isinstance(value, str | bytes | memoryview) or len(value) > _LONGEST_NAME:
        return ""
    return value if isinstance(value, str) else str(value, "latin-1")


def _unwrapped(value: Any) -> Any:
    """Below protocol 3, Python 3 writes bytes as a call that encodes a string."""
    match value:
        case _Call("encode", (str(text), "latin1")):
            return text
        case _Call("bytes", ()):
            return ""
    return value


def _global(module: Any, name: Any) -> str:
    path = f"{_text(module)}.{_text(name)}"
    if not _KNOWN_GLOBAL.fullmatch(path):
        raise ValueError(f"the pickle refers to {path!r}, which no batch does. Nothing was run")
    return path.rpartition(".")[2]


class _Machine:
    """Pickle's stack machine, for the operations that dicts, lists and arrays need."""

    def __init__(self) -> None:
        self.stack: list[Any] = []
        self.outer_stacks: list[list[Any]] = []
        self.memo: dict[int, Any] = {}

    def run(self, content: bytes) -> Any:
        for name, argument in _operations(content):
            if name in _LITERALS:
                self.stack.append(argument)
            elif name in ("LONG_BINPUT", "BINPUT", "PUT", "MEMOIZE"):
                # Small keys only: huge integers can be chosen so that their hashes collide.
                key = len(self.memo) if argument is None else argument & 0xFFFFFFFF
                self.memo[key] = self.stack[-1]
            elif name == "STOP":
                break
            elif name not in ("PROTO", "FRAME"):
                self.step(name, argument)
        return self.stack.pop()

    def step(self, name: str, argument: Any) -> None:
        match name:
            case "MARK":
                self.outer_stacks.append(self.stack)
                self.stack = []
            case "APPEND" | "APPENDS":
                items = self.take(1) if name == "APPEND" else self.take_marked()
                list.extend(self.stack[-1], items)
            case "SETITEM" | "SETITEMS":
                items = self.take(2) if name == "SETITEM" else self.take_marked()
                dict.update(self.stack[-1], _as_dict(items))
            case "BUILD":
                state = self.stack.pop()
                self.stack[-1].state = state
            case _:
                value = self.make(name, argument)  # may replace self.stack
                self.stack.append(value)

    def make(self, name: str, argument: Any) -> Any:
        match name:
            case "GET" | "BINGET" | "LONG_BINGET":
                return self.memo[argument]
            case "EMPTY_LIST":
                return []
            case "EMPTY_DICT":
                return {}
            case "LIST":
                return self.take_marked()
            case "DICT":
                return _as_dict(self.take_marked())
            case "TUPLE":
                return tuple(self.take_marked())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self.take(int(name[-1])))
            case "GLOBAL":
                return _global(*argument.split(" ", 1))
            case "STACK_GLOBAL":
                return _global(*self.take(2))
            case "REDUCE":
                return _Call(*self.take(2))
        if name not in _CONSTANTS:
            raise ValueError(f"the pickle uses {name}, which no batch does. Nothing was run")
        return _CONSTANTS[name]

    def take(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def take_marked(self) -> list[Any]:
        items, self.stack = self.stack, self.outer_stacks.pop()
        return items


def _as_dict(items: list[Any]) -> dict[str, Any]:
    return dict(zip(map(_text, items[::2]), items[1::2], strict=False))


def read_pickle(content: bytes) -> Any:
    """The pickled value, with str keys in its dicts. Pass its arrays to `integer_array`."""
    try:
        return _Machine().run(content)
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("the pickle is malformed") from error


def _integer_dtype(value: Any) -> np.dtype:
    match value:
        case _Call("dtype", (code, *_), (_, order, *_)):
            if re.fullmatch("[<>|=][iu][1248]", name := _text(order) + _text(code)):
                return np.dtype(name)
    raise ValueError("its values are not integers")


def _from_bytes(data: Any, pickled_dtype: Any, shape: Any, fortran: bool) -> np.ndarray:
    data, dtype = _unwrapped(data), _integer_dtype(pickled_dtype)
    if not (
        isinstance(data, str | bytes | memoryview)
        and isinstance(shape, tuple)
        and len(shape) <= 4
        and all(type(length) is int and 0 <= length < 2**31 for length in shape)
        and math.prod(shape) * dtype.itemsize == len(data)
    ):
        raise ValueError("its shape does not match its bytes")
    buffer = data.encode("latin-1") if isinstance(data, str) else data
    return np.frombuffer(buffer, dtype).reshape(shape, order="F" if fortran else "C")


def _integer(value: Any) -> int:
    match value:
        case int() if abs(value) < 2**63:
            return value
        case _Call("scalar", (dtype, data)):
            return _integer(_from_bytes(data, dtype, (), False).item())
    raise ValueError("its values are not integers")


def integer_array(value: Any) -> np.ndarray:
    """The array for a pickled integer array or flat list of integers."""
    match value:
        case _Call("_reconstruct", _, (_, shape, dtype, int(fortran), data)):
            return _from_bytes(data, dtype, shape, bool(fortran))
        case _Call("_frombuffer", (data, dtype, shape, "C" | "F" as order)):
            return _from_bytes(data, dtype, shape, order == "F")
        case list() | tuple():
            return np.array([_integer(item) for item in value], np.int64)
    raise ValueError("it is neither an array nor a list")
