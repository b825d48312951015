"""A target net is a copy that lags behind, so that the values we train towards hold still."""

import argparse

from torch import nn

from ptan2 import agent


def main() -> None:
    net = nn.Linear(1, 1)
    nn.init.zeros_(net.bias)
    target = agent.TargetNet(net)

    nn.init.ones_(net.bias)  # As if by training.
    print(f"after training: {target.target_model.bias.item():.2f}")
    target.alpha_sync(0.9)  # Nine parts of the old target to one of the net.
    print(f"after a soft update: {target.target_model.bias.item():.2f}")
    target.sync()
    print(f"after a hard update: {target.target_model.bias.item():.2f}")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
