"""Saving and resuming any set of parts. docs/formats.md describes the file format."""

from ptan2.checkpoint._checkpoint import Checkpoint
from ptan2.checkpoint._file import FORMAT_VERSION, read, write

__all__ = ["FORMAT_VERSION", "Checkpoint", "read", "write"]
