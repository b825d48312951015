"""What every command needs: one line of text for a user's mistake, and paths that can be pasted."""

import contextlib
import io
import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch

from ptan2._util._modules import import_if_here
from ptan2.errors import DivergedError, InputError, WorkerError
from ptan2.run._given import read_flags


@contextlib.contextmanager
def command_line() -> Iterator[None]:
    """Exit with one line for an error that is the user's to mend. Bugs keep their traceback.

    It also imports the module of `--env module:Id` if that is in the current folder.
    """
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe on Windows has no γ.
    old_format = warnings.formatwarning
    warnings.formatwarning = lambda message, *rest, **more: f"warning: {message}\n"
    try:
        for env in read_flags(sys.argv[1:]).get("env", ()):
            import_if_here(env)
        yield
    except (InputError, DivergedError, WorkerError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None
    except (MemoryError, RuntimeError) as error:
        if not isinstance(
            error, MemoryError | torch.OutOfMemoryError
        ) and "allocate memory" not in str(error):
            raise
        print(
            "error: Out of memory. Lower --batch-size, --hidden or --replay-size.", file=sys.stderr
        )
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    finally:
        warnings.formatwarning = old_format


def quote_path(path: Path) -> str:
    """A path as one word of a command that can be pasted into this system's shell."""
    text = os.path.join(os.curdir, path) if str(path).startswith("-") else str(path)
    if sys.platform == "win32":
        return text if re.fullmatch(r"[\w\\/.:-]+", text) else f'"{text}"'
    return shlex.quote(text)
