"""Step 2: say which clip of each pair is better, on a page that this script serves to you alone.

Comparing is much easier than writing a reward down. Stop with Ctrl-C at any time, and go on later.
--scripted puts a program in your place, which wants CartPole's cart on the right.
"""

import argparse
from pathlib import Path

from feedback import scripted
from feedback.server import LabelServer
from feedback.steps import DEFAULT, run_missing

from ptan2.run import command_line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=f"default: {DEFAULT}")
    parser.add_argument("--port", type=int, default=8019, help="0 takes a free one (default: 8019)")
    parser.add_argument("--scripted", action="store_true", help="let the program label the rest")
    args = parser.parse_args()
    folder = args.folder or DEFAULT
    if args.folder is None:
        run_missing(folder, before=2)
    if args.scripted:
        print(f"A scripted labeller, not a person, labelled {scripted.label(folder)} pairs.")
        return
    with LabelServer(folder, args.port) as server:
        print(f"Open http://{server.hosts[0]}/ in a browser. Ctrl-C stops.", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    with command_line():
        main()
