"""Step 3: fit a reward to the labels.

A net gives each step a reward. The chance that a clip is preferred is taken to be a softmax over
the two clips' means (Bradley and Terry 1952), and the net is fitted to the labels as a classifier
would be. A fifth of the pairs are held out, to see how often it agrees with new labels.

Christiano et al. (2017) sum a clip's rewards, fit an ensemble of nets, and allow for a tenth of the
labels being random. This takes the mean, fits one net, and takes each label as it is.
"""

import argparse
import shlex
import warnings
from pathlib import Path

import torch
from feedback.commands import command
from feedback.reward import RewardModel
from feedback.steps import DEFAULT, run_missing
from feedback.store import CHOICES, Clips, Label, Labels, held_out, learnable
from torch import Tensor
from torch.nn import functional as F

from ptan2.errors import InputError
from ptan2.run import command_line, read_config


def margins(model: RewardModel, clips: Clips, labels: list[Label]) -> tuple[Tensor, Tensor]:
    """For each label, the logit of the left clip's being better, and what the label says."""
    chosen = [2 * one.pair + side for one in labels for side in (0, 1)]
    rewards = model(clips.states[chosen].flatten(0, 1), clips.actions[chosen].flatten(0, 1))
    left, right = rewards.view(len(labels), 2, -1).mean(dim=2).unbind(dim=1)
    return left - right, torch.tensor([CHOICES[one.choice] for one in labels])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=f"default: {DEFAULT}")
    parser.add_argument("--epochs", type=int, default=300, help="passes (default: 300)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    folder = args.folder or DEFAULT
    if args.epochs < 1:
        raise InputError("--epochs must be at least 1.")
    if args.folder is None:
        run_missing(folder, before=3, seed=args.seed)
    clips, labels = Clips.load(folder), Labels(folder).all()
    learned = learnable(labels)
    tested = [one for one in labels if one.choice in ("left", "right") and held_out(one.pair)]
    if not learned and len(labels) == clips.pairs:
        again = command("01_record_clips.py", f"{folder}-2")
        raise InputError(f"Every pair to learn from was skipped. For new clips, run: {again}")
    if not learned:
        first = command("02_label.py", folder)
        raise InputError(f"{folder} has no labels to learn from. First run: {first}")
    by_script = sum(one.labeller == "scripted" for one in labels)

    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    env_id = read_config(folder / "base")["settings"]["env"]
    model = RewardModel(env_id, scripted=by_script == len(labels))
    steps = clips.states.flatten(0, 1), clips.actions.flatten(0, 1)
    model.inputs.update(model.features(*steps))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.1)
    for _ in range(args.epochs):
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(*margins(model, clips, learned)).backward()
        optimizer.step()
    model.outputs.update(model(*steps).unsqueeze(1))

    print(f"Labels: {len(labels) - by_script} by a person, and {by_script} scripted.")
    if tested:
        logits, answers = margins(model, clips, tested)
        right = int(((logits > 0) == (answers == 1)).sum())
        print(f"The reward agrees with {right} of {len(tested)} held-out pairs.")
        model.agreement = right / len(tested)
        if model.agreement < 0.8:
            warnings.warn(
                "That is under 80%. Label more pairs before you rely on it.", stacklevel=1
            )
    model.labels = sorted(map(list, labels))
    model.save(folder)
    flags = "--env", shlex.quote(env_id), "--feedback", folder
    print(f"To fine-tune with this reward: {command('04_fine_tune_ppo.py', *flags)}")


if __name__ == "__main__":
    with command_line():
        main()
