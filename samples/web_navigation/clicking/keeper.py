"""Runs a command until its own input closes, and then kills all that the command has started.

    python keeper.py FOLDER COMMAND...

The system closes a pipe however its holder dies, so this works after SIGKILL too, when no handler
in the script could run. FOLDER is the command's scratch space, and is deleted.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time

__all__ = ["keep"]


def keep(folder: str, command: list[str]) -> None:
    # A job manager may signal every process at once. The script then still has a step to finish.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        os.close(sys.stdout.fileno())  # Or its reader could not tell when the command has ended.
        sys.stdin.buffer.read()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    finally:
        for _ in range(50):  # A process that is still dying may write one more file.
            shutil.rmtree(folder, ignore_errors=True)
            if not os.path.exists(folder):
                break
            time.sleep(0.1)


if __name__ == "__main__":
    keep(sys.argv[1], sys.argv[2:])
