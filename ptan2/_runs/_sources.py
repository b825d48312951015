"""The digests of code and data in a run's config.json. docs/formats.md describes them."""

import os
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import xxhash

Sources = dict[str, list[list[str]]]
"""For "script", "env" and "data", pairs of a name and a digest."""
BEHAVIOUR = "<behaviour>"
"""The name of the digest of an env's first steps."""

_MOST_FILES, _FIRST_BYTES = 10_000, 2**16


def digest_of_file(path: Path) -> str | None:
    """None if it cannot be read. Python's line endings do not count, as git may change them.

    A folder may be huge, so only the names of its first files count, and their first bytes.
    """
    digest = xxhash.xxh3_64()
    try:
        if not path.is_file() and not path.is_dir():  # Reading a pipe might never end.
            return None
        if path.is_dir():
            for file in sorted(islice(filter(Path.is_file, path.rglob("*")), _MOST_FILES)):
                with file.open("rb") as opened:
                    digest.update(f"{file.name} {file.stat().st_size}".encode(errors="replace"))
                    digest.update(opened.read(_FIRST_BYTES))
            return digest.hexdigest()
        with path.open("rb") as opened:
            if path.suffix == ".py":
                digest.update(opened.read().replace(b"\r\n", b"\n"))
            while piece := opened.read(2**20):
                digest.update(piece)
    except OSError:
        return None
    return digest.hexdigest()


def with_more(sources: Sources, folder: Path, **digests: Mapping[str, str]) -> Sources:
    """A run that is resumed after an edit has both digests, since it is the work of both."""
    merged = {kind: list(pairs) for kind, pairs in sources.items()}
    for kind, new in digests.items():
        pairs = merged.setdefault(kind, [])
        known = {digest for _, digest in pairs}
        pairs += [[_relative(name, folder), one] for name, one in new.items() if one not in known]
    return merged


def sources_in(config: Mapping[str, Any]) -> Sources | None:
    """None for a folder that has none, or whose own cannot be made sense of."""
    try:
        return {
            kind: [[str(name), str(digest)] for name, digest in pairs]
            for kind, pairs in config["sources"].items()
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def summary(sources: Sources | None, kind: str, name: str | None = None) -> str | None:
    """One short digest for a kind, or for its entry of that name, wherever its files lie."""
    pairs = (sources or {}).get(kind, [])
    digests = sorted(digest for own_name, digest in pairs if name in (None, own_name))
    return xxhash.xxh3_64_hexdigest(repr(digests).encode())[:8] if digests else None


def changed_file(sources: Sources | None, folder: Path) -> Path | None:
    """A file that is still where the run in `folder` read it, but has other content now."""
    for pairs in (sources or {}).values():
        for name, digest in pairs:
            path = (folder.resolve() / name).resolve()
            if digest_of_file(path) not in (None, digest):
                return path
    return None


def _relative(name: str, folder: Path) -> str:
    """So that a project can move with its runs. On Windows, another drive has no such path."""
    on_same_drive = Path(name).anchor == folder.resolve().anchor
    return os.path.relpath(name, folder.resolve()) if on_same_drive else name
