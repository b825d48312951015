"""Time ptan2 and its installed peers on the same work. Run it on an idle machine.

The peers: pip install ".[peers]" "rltools[mkl]" && pip install --no-deps ptan==0.8.1
"""

import argparse
import importlib.metadata
import os
import platform

import torch
from bench import (
    actors,
    atari,
    collecting,
    datasets,
    gpu,
    learning,
    memory,
    on_policy,
    prioritized,
    sac,
    scaling,
    workers,
)
from bench.harness import PEERS, Options, installed

from ptan2.devices import pick_device
from ptan2.run import command_line

WORKS = {
    "prioritized": prioritized.run,
    "collect": collecting.run,
    "dqn": learning.run,
    "nature": atari.nature,
    "sac": sac.wide,
    "small-sac": sac.small,
    "rollouts": on_policy.rollouts,
    "ppo": on_policy.ppo,
    "scaling": scaling.run,
    "frames": memory.sampling,
    "memory": memory.run,
    "datasets": datasets.run,
    "actors": actors.run,
    "workers": workers.run,
    "ladder": atari.ladder,
    "pong": atari.pong,
}
# These take minutes each.
ON_REQUEST = (
    "nature",
    "sac",
    "small-sac",
    "memory",
    "datasets",
    "actors",
    "workers",
    "ladder",
    "pong",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    listed = f"any of {', '.join(WORKS)}, or all (default: all but {', '.join(ON_REQUEST)})"
    listed += "; or gpu by itself, for the CUDA tests and every GPU benchmark"
    parser.add_argument("works", nargs="*", help=listed)
    parser.add_argument("--repeats", type=int, default=5, help="rounds of each (default: 5)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--runs", help="keep the Pong runs in this folder")
    parser.add_argument("--ray", help="the address of a cluster for the actors")
    parser.add_argument(
        "--device", help="for dqn, nature and the SACs (default: cpu), or gpu (default: cuda)"
    )
    args = parser.parse_args()
    on_gpu = "gpu" in args.works
    if on_gpu and len(args.works) > 1:
        parser.error("gpu runs by itself")
    if unknown := set(args.works) - {*WORKS, "all", "gpu"}:
        parser.error(f"there is no work called {unknown.pop()!r}")
    if args.repeats < 1 or not args.scale > 0:
        parser.error("--repeats and --scale must be above 0")

    with command_line():
        device = str(pick_device(args.device or ("cuda" if on_gpu else "cpu")))
    torch.set_num_threads(1)
    names = ["ptan2", "torch", "numpy", *(PEERS[module] for module in PEERS if installed(module))]
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in names))
    print(f"Python {platform.python_version()}, {os.cpu_count()} CPUs, {platform.machine()}")
    if missing := [PEERS[module] for module in PEERS if not installed(module)]:
        print(f"Left out, as they are not installed: {', '.join(missing)}. See --help.")
    options = Options(args.repeats, args.scale, args.runs, args.ray, device)
    if on_gpu:
        gpu.run(options)
    for name, work in WORKS.items():
        if name in args.works or "all" in args.works or not (args.works or name in ON_REQUEST):
            work(options)


if __name__ == "__main__":
    main()
