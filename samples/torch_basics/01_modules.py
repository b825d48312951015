"""Tensors, their gradients, and a module that holds them, on numbers you can check by eye."""

import argparse

import torch
from torch import Tensor, nn


class Line(nn.Module):
    """Whatever is assigned as a `Parameter`, or as another module, is found by `parameters()`."""

    def __init__(self) -> None:
        super().__init__()
        self.slope = nn.Parameter(torch.tensor(0.0))
        self.offset = nn.Parameter(torch.tensor(0.0))

    def forward(self, x: Tensor) -> Tensor:
        return self.slope * x + self.offset


def main() -> None:
    table = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    print("row sums:", table.sum(dim=1).tolist())
    print("plus a row:", (table + torch.tensor([10.0, 20.0])).tolist())  # It is broadcast.
    print("matrix product:", (table @ table).tolist())

    # backward() adds to .grad, which is why a training loop zeroes it before each step.
    v = torch.tensor([1.0, 3.0], requires_grad=True)
    for label in ("gradient of the sum of squares:", "after a second backward:"):
        v.square().sum().backward()
        print(label, v.grad)

    line, x = Line(), torch.tensor([-1.0, 1.0])
    optimizer = torch.optim.SGD(line.parameters(), lr=0.25)
    for _ in range(3):  # Towards y = 4x + 8. At this rate, each step goes half of the way.
        loss = nn.functional.mse_loss(line(x), 4 * x + 8)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"loss {loss.item():g}, then y = {line.slope.item():g}x + {line.offset.item():g}")

    net = nn.Sequential(line, nn.ReLU())  # Modules nest.
    print("parameters:", [name for name, _ in net.named_parameters()])
    print("outputs:", net(torch.tensor([-4.0, 2.0])).tolist())


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
