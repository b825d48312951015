"""What every file format needs: writing that survives a crash or a full disk, and reading text."""

import contextlib
import errno
import json
import locale
import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import chardet

from ptan2._util import _checks
from ptan2.errors import InputError

PathLike = str | os.PathLike[str]
Result = TypeVar("Result")

FULL_DISK_SECONDS = 10.0
"""How long a write that cannot be put off waits for room on the disk."""

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Our files are nearly all ASCII, which is too little to tell one code page from another. So the
# only one is that in which this machine's editors save, or else the Western one.
_CODE_PAGE = locale.getencoding() if sys.platform == "win32" else "cp1252"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", _CODE_PAGE)
# A real config.json has about 2 kB, and three levels.
_JSON_BYTES = 2**24
_JSON_LEVELS = 32


def read_text(path: Path) -> str:
    """The text of a file that a person may have saved again, in another encoding."""
    data = path.read_bytes()
    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    try:
        return data.decode(found["encoding"] or "utf-8")
    except UnicodeError as error:
        raise InputError(f"{path} is damaged, or must be saved as UTF-8 ({error}).") from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write `path` so that a crash at any moment leaves either the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    try:
        with _naming(path), partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _rename(old: Path, new: Path) -> None:
    """Windows refuses for as long as another program, such as a virus scanner, has either open."""
    for pause in (0.01, 0.05, 0.2, 0.5, 1, 3):
        with contextlib.suppress(PermissionError):
            return os.replace(old, new)
        time.sleep(pause)
    os.replace(old, new)


def waiting_for_room(write: Callable[[], Result]) -> Result:
    """Call `write`, and again for up to `FULL_DISK_SECONDS` while it finds the disk full."""
    deadline = time.monotonic() + FULL_DISK_SECONDS
    while True:
        try:
            return write()
        except OSError as error:
            if error.errno not in _NO_ROOM or time.monotonic() >= deadline:
                raise
        time.sleep(0.2)


def write_json(path: Path, version: int, content: Mapping[str, object]) -> None:
    text = json.dumps({"format_version": version, **content}, indent=2)

    def write() -> None:
        with replacing(path) as file:
            file.write(text.encode() + b"\n")

    waiting_for_room(write)


@contextlib.contextmanager
def reading_json(path: Path, newest: int, advice: str = "") -> Iterator[dict[str, Any]]:
    """What `write_json` saved. Inside the block, a key that is missing or unfit counts as damage.

    `advice` is added to the message for a damaged file.
    """

    def damaged(cause: object) -> InputError:
        return InputError(f"{path} is truncated or damaged ({cause}). {advice}".rstrip())

    if path.stat().st_size > _JSON_BYTES:
        raise damaged(f"it is larger than {_JSON_BYTES >> 20} MB")
    try:
        content = json.loads(read_text(path))
        if _checks.nested_over(_JSON_LEVELS, content):
            raise RecursionError
        if not isinstance(content, dict):
            raise damaged("it is not a JSON object")
        check_version(path, content.get("format_version"), newest)
        yield content
    except InputError:
        raise
    except RecursionError:
        raise damaged(f"it has over {_JSON_LEVELS} levels") from None
    except KeyError as error:
        raise damaged(f"it has no {error}") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise damaged(error) from error


class Appender:
    """Adds whole records to a file. Those that cannot be written wait in memory, in order."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.unwritten = bytearray()
        self._failing = False

    def append(self, record: bytes) -> None:
        self.unwritten += record
        self.flush()

    def flush(self) -> None:
        """Try to write what is waiting. The first of a row of failures gives a warning."""
        try:
            self._write()
            self._failing = False
        except OSError as error:
            if not self._failing:
                self._failing = True
                warnings.warn(
                    f"Could not write {self.path}, and will retry: {error.strerror}.", stacklevel=1
                )

    def close(self) -> None:
        try:
            waiting_for_room(self._write)
        except OSError as error:
            self.unwritten.clear()
            warnings.warn(f"{self.path} lacks its last entries: {error.strerror}.", stacklevel=1)

    def _write(self) -> None:
        if not self.unwritten:
            return
        with self.path.open("ab", buffering=0) as file:
            size = file.tell()
            try:
                written = file.write(self.unwritten)
                while written < len(self.unwritten):
                    written += file.write(self.unwritten[written:])
            except BaseException:
                file.truncate(size)  # A disk that fills up takes a part of what it is given.
                raise
            self.unwritten.clear()


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """The system's error for a failed write does not say which file it was."""
    try:
        yield
    except OSError as error:
        if error.errno is not None and error.filename is None:
            error.filename = os.fspath(path)
        raise


def inert(cell: object) -> object:
    """For a CSV file. Text that a spreadsheet would take for a formula gets a ' first."""
    is_formula = isinstance(cell, str) and re.match(r"[\t\r]|\s*[=+\-@]", cell)
    return f"'{cell}" if is_formula else cell


def check_version(path: Path, version: object, newest: int) -> None:
    """Refuse a file whose format version is not one that this release can read."""
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path} has no valid format version, so it is not a ptan2 file.")
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, which is newer than this ptan2's {newest}. "
            "Upgrade ptan2."
        )
