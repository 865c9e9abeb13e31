"""Reading users' files with errors that name the place, and writing ours atomically."""

import codecs
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from harness.errors import HarnessError

T = TypeVar("T")

MAX_FILE_BYTES = 4 * 2**30


def read_bytes(path: Path) -> bytes:
    """The content of a text file, without a UTF-8 byte order mark."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise HarnessError(f"{path} is over the limit of 4 GiB for a text file. Is it the right file?")
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise HarnessError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_text(path: Path) -> str:
    content = read_bytes(path)
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise HarnessError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def read_json(path: Path, type: type[T] | Any = Any) -> T:
    return parse_json(read_bytes(path), type, path)


def read_jsonl(path: Path, type: type[T] | Any = Any) -> list[T]:
    content = read_bytes(path)
    try:
        return msgspec.json.Decoder(type, strict=False).decode_lines(content)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        # Go again line by line, to say which line is wrong.
        lines = enumerate(content.split(b"\n"), 1)
        return [parse_json(line, type, path, number) for number, line in lines if line.strip()]


def parse_json(content: bytes, type: type[T] | Any, path: Path, line: int | None = None) -> T:
    where = f"{path}, line {line}" if line else path
    try:
        return msgspec.json.decode(content, type=type, strict=False)
    except msgspec.ValidationError as error:
        raise HarnessError(f"{where}: {error}. Correct it, or check that this is the right file.") from None
    except RecursionError:
        raise HarnessError(f"{where}: the JSON is nested too deeply. Is it the right file?") from None
    except UnicodeDecodeError:
        raise HarnessError(f"{where}: not UTF-8 text. Save the file as UTF-8.") from None
    except msgspec.DecodeError as error:
        position = re.search(r"\(byte (\d+)\)", str(error))
        if not position:
            raise HarnessError(f"{where}: the JSON ends early. Download or write the file again.") from None
        byte = int(position[1])
        line = line or content.count(b"\n", 0, byte) + 1
        found = content[byte : byte + 20].decode(errors="replace")
        raise HarnessError(
            f"{path}, line {line}: not valid JSON at {found!r}. Correct it, or get the file again as UTF-8 JSON."
        ) from None


def to_json(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_plain)


def to_builtins(value: object) -> Any:
    """`value` as it comes back from a JSON file."""
    return msgspec.json.decode(to_json(value))


def _plain(value: Any) -> object:
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once written, so that no reader sees half a file."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}.tmp{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if durable:
                with scratch.open("rb+") as file:
                    os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from None


def remove_scratch(folder: Path) -> None:
    """Delete what a killed process was writing. Call it only under the folder's lock."""
    for path in folder.glob(".*tmp*"):
        path.unlink()


def cannot_write(path: Path, error: OSError) -> HarnessError:
    return HarnessError(
        f"Cannot write {path}: {error.strerror or error}. Free some space or choose another place, "
        "then repeat the command; what was saved is kept."
    )


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, value: object, indent: int = 2) -> None:
    """Write one JSON document; `indent=0` keeps it on one line."""
    write_bytes(path, msgspec.json.format(to_json(value), indent=indent) + b"\n")


def write_jsonl(path: Path, rows: Iterable[object]) -> None:
    write_bytes(path, b"".join(to_json(row) + b"\n" for row in rows))


def slug(*parts: object) -> str:
    """A folder name that is safe on any system."""
    text = "-".join(map(str, parts))
    return "".join(letter if letter.isalnum() or letter in "-_" else "-" for letter in text).strip("-")[:100]
