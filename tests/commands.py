"""Running our scripts: in this process where that will do, since importing torch is slow."""

import csv
import json
import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from ptan2 import checkpoint
from ptan2.cli import main
from tests.toys import plain

ROOT = Path(__file__).parent.parent
SCRIPTS = sorted([*ROOT.glob("samples/[!_]*.py"), *ROOT.glob("samples/*/*.py")])


def sample(pattern):
    (path,) = (ROOT / "samples").glob(f"{pattern}*")
    return path


def trains(script):
    text = script.read_text("utf-8")
    return "run.loop(" in text or "run.attach(" in text


def words(*parts):
    """A string is split at its spaces, and a path is one word."""
    return [word for p in parts for word in (p.split() if isinstance(p, str) else [str(p)])]


def ptan2(*args):
    main(words(*args))


def run_script(path, *args):
    argv, search = words(path, *args), [str(Path(path).parent), *sys.path]
    with mock.patch.object(sys, "argv", argv), mock.patch.object(sys, "path", search):
        return runpy.run_path(str(path), run_name="__main__")


def start(*args):
    """Python in a process group of its own, as a shell would start it."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    hear = _hear_signals if os.name == "posix" else None
    command = [sys.executable, *words(*args)]
    return subprocess.Popen(command, start_new_session=True, preexec_fn=hear, **pipes)


def _hear_signals():
    """A child inherits what is ignored, as these are if the tests run under nohup or with &."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)


def brief_benchmark(works):
    """What the benchmark prints when it does a small part of each work once."""
    process = start(sample("speedup/benchmark"), works, "--scale 0.005 --repeats 1")
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def result(folder):
    return json.loads((folder / "result.json").read_text())


def median_passes(train, folder):
    """Whether the median of seeds 0 to 2 passes. Seed 2 is needed only to break a tie."""

    def passes(seed):
        train(f"--no-progress --seed {seed} --out", folder / str(seed))
        return result(folder / str(seed))["passed"]

    first = passes(0)
    return first if passes(1) == first else passes(2)


def rows(folder, name="episodes.csv"):
    """A log without its header and its last column, which is time."""
    if not (folder / name).exists():
        return []
    return [row[:-1] for row in csv.reader((folder / name).read_text().splitlines())][1:]


def part(folder, name):
    return checkpoint.read(folder / "checkpoint.ptan2")["parts"][name]


def reward_scale(folder):
    """What a run that learned from replay multiplied rewards by, and so its values too."""
    return float(part(folder, "standardizer")["rewards"]["scale"])


def learned(state):
    """A net's weights, without its running statistics and its support."""
    return {name: value for name, value in state.items() if "weight" in name or "bias" in name}


def outcome(folder):
    """All that must be the same in two runs of one seed."""
    logs = (rows(folder), rows(folder, "evaluations.csv"), result(folder)["eval_mean"])
    return logs, plain(part(folder, "net")), plain(checkpoint.read(folder / "policy.ptan2"))
