"""Kronecker-factored approximate curvature (Martens and Grosse 2015), as in ACKTR (Wu et al. 2017).

For one sample, a layer's gradient is g aᵀ: the gradient at its output times its input. So its
block of the Fisher matrix is E[ggᵀ ⊗ aaᵀ]. K-FAC takes that to be G ⊗ A, with G = E[ggᵀ] and
A = E[aaᵀ], and ignores the blocks between layers. The natural gradient of a weight matrix is then
G⁻¹ ∇W A⁻¹: two small inverses in place of one huge one.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ptan2._util import _checks
from ptan2.errors import DivergedError, InputError

_Layer = nn.Linear | nn.Conv2d


class KFAC(torch.optim.Optimizer):
    """Steps along the natural gradient, for a net whose weights are all in `Linear` and `Conv2d`.

    For each batch call `observe`, then `backward` on the loss, and then `step`.

    Args:
        lr: The longest step, as a multiple of the natural gradient.
        max_kl: Shorten a step until its predicted divergence is at most this. The prediction
            adds up the layers' own, so with L layers the real one can be L times as much.
        damping: Added to the Fisher matrix's diagonal, to bound steps where it is flat.
        momentum: The share of the last step that is kept. The paper's 0.9 makes a small policy
            overshoot, as the steps are near their full length already.
        decay: The weight of the old factors in their running means. Where activations change
            quickly, old factors make the Fisher matrix look flat, and steps go far too far.
        period: Steps between new eigendecompositions of the factors. Raise it for wide layers.
    """

    def __init__(
        self,
        net: nn.Module,
        lr: float = 0.25,
        max_kl: float = 1e-3,
        damping: float = 0.03,
        momentum: float = 0.5,
        decay: float = 0.5,
        period: int = 1,
    ) -> None:
        self._layers = _layers_of(net)
        settings = {
            "lr": _checks.positive("lr", lr),
            "max_kl": _checks.positive("max_kl", max_kl),
            "damping": _checks.positive("damping", damping),
            "momentum": _checks.fraction("momentum", momentum),
            "decay": _checks.fraction("decay", decay),
            "period": _checks.count("period", period),
        }
        super().__init__([p for layer in self._layers for p in layer.parameters()], settings)

    def observe(self, log_likelihoods: Callable[[], Tensor]) -> None:
        """Update the factors. The function runs the net, and returns [B] log-likelihoods.

        They must be of fresh draws from the net's own output. The gradients of the loss would
        give the "empirical Fisher", which is another matrix.
        """
        seen: dict[Any, tuple[Tensor, Tensor]] = {}

        def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
            if layer in seen:
                raise InputError("K-FAC needs each layer to run once in a pass.")
            seen[layer] = inputs[0].detach(), output
            return output.clone()  # An activation may work in place.

        hooks = [layer.register_forward_hook(note) for layer in self._layers]
        try:
            total = log_likelihoods().sum()
        finally:
            for hook in hooks:
                hook.remove()
        outputs = [output for _, output in seen.values()]
        slopes = torch.autograd.grad(total, outputs, materialize_grads=True)
        for (layer, (inputs, _)), slope in zip(seen.items(), slopes, strict=True):
            state = self.state[layer.weight]
            for name, factor in zip("AG", _factors(layer, inputs, slope), strict=True):
                state[name] = factor.lerp(state.get(name, factor), self.param_groups[0]["decay"])

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        settings = self.param_groups[0]
        layers = [layer for layer in self._layers if layer.weight.grad is not None]
        gradients = [_gradient_matrix(layer) for layer in layers]
        naturals = list(map(self._natural_gradient, layers, gradients))
        # A step of η·v, where v = F⁻¹∇, has a divergence of η² vᵀFv / 2 = η² vᵀ∇ / 2.
        curvature = sum(float((v * g).sum()) for v, g in zip(naturals, gradients, strict=True))
        rate = min(settings["lr"], (2 * settings["max_kl"] / max(curvature, 1e-30)) ** 0.5)
        for layer, natural in zip(layers, naturals, strict=True):
            state = self.state[layer.weight]
            last = state.get("velocity", torch.zeros_like(natural))
            velocity = state["velocity"] = (rate * natural).lerp(last, settings["momentum"])
            layer.weight -= velocity[:, : layer.weight[0].numel()].view_as(layer.weight)
            if layer.bias is not None:
                layer.bias -= velocity[:, -1]

    def _natural_gradient(self, layer: _Layer, gradient: Tensor) -> Tensor:
        """(G ⊗ A + damping)⁻¹ ∇. In the factors' eigenbases, that is a plain division."""
        settings, state = self.param_groups[0], self.state[layer.weight]
        if "A" not in state:
            raise InputError("Call observe() before step(), with a pass through every layer.")
        if state.setdefault("steps", 0) % settings["period"] == 0:
            (a, state["A_basis"]), (g, state["G_basis"]) = _eigen(state["A"]), _eigen(state["G"])
            state["eigenvalues"] = g.outer(a)
        state["steps"] += 1
        left, right = state["G_basis"], state["A_basis"]
        scaled = left.T @ gradient @ right / (state["eigenvalues"] + settings["damping"])
        natural: Tensor = left @ scaled @ right.T
        return natural


def _layers_of(net: nn.Module) -> list[_Layer]:
    layers: list[_Layer] = []
    for module in net.modules():
        if any(weight.requires_grad for weight in module.parameters(recurse=False)):
            if type(module) is nn.Linear or (type(module) is nn.Conv2d and _is_plain(module)):
                layers.append(module)
            else:
                kind = type(module).__name__
                raise InputError(f"K-FAC knows Linear and plain Conv2d layers, not this {kind}.")
    return layers


def _is_plain(conv: nn.Conv2d) -> bool:
    return conv.groups == 1 and conv.padding_mode == "zeros" and not isinstance(conv.padding, str)


def _factors(layer: _Layer, inputs: Tensor, slopes: Tensor) -> tuple[Tensor, Tensor]:
    """A and G. A convolution is a linear layer used at many places (Grosse and Martens 2016)."""
    samples = len(inputs)
    if isinstance(layer, nn.Conv2d):
        padding: Any = layer.padding
        inputs = F.unfold(inputs, layer.kernel_size, layer.dilation, padding, layer.stride).mT
        slopes = slopes.flatten(2).mT
    a, g = inputs.flatten(0, -2), slopes.flatten(0, -2)
    if layer.bias is not None:  # A bias is a weight on an input that is always 1.
        a = F.pad(a, (0, 1), value=1.0)
    return a.T @ a / samples, g.T @ g / len(g)


def _gradient_matrix(layer: _Layer) -> Tensor:
    gradients: list[Any] = [parameter.grad for parameter in layer.parameters()]
    return torch.cat([gradient.reshape(len(gradient), -1) for gradient in gradients], dim=1)


def _eigen(factor: Tensor) -> tuple[Tensor, Tensor]:
    if not factor.isfinite().all():
        raise DivergedError("K-FAC's factors are not finite: the network has diverged.")
    values, vectors = torch.linalg.eigh(factor.cpu().double())  # In float32 it can fail.
    return values.clamp(min=0).to(factor), vectors.to(factor).contiguous()
