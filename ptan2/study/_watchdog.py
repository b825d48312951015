"""Run a command, and ask it to stop when this program's input closes.

However a sweep ends, even by SIGKILL, the system closes its pipes. Its runs then save and stop, and
none is left behind. This file is run by its path, so that it need not import torch.
"""

import os
import signal
import subprocess
import sys
import threading


def main() -> None:
    # On Windows SIGTERM kills at once. Ctrl-Break can be caught, and goes to a whole group.
    own_group = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    process = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, creationflags=own_group)
    stopped = threading.Event()

    def stop_when_input_closes() -> None:
        os.read(0, 1)
        stopped.set()
        process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM))

    threading.Thread(target=stop_when_input_closes, daemon=True).start()
    status = process.wait()
    if stopped.is_set():
        # A script may save and then exit with 0, and that must not pass for having finished.
        status = status or -signal.SIGTERM
        if sys.platform != "win32":  # End any workers that it has left in our process group.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            os.killpg(os.getpid(), signal.SIGTERM)
    sys.exit(status if status >= 0 else 128 - status)  # As a shell reports a signal.


if __name__ == "__main__":
    main()
