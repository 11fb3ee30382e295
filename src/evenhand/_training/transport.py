"""Optimal transport between two distributions over the same points."""

import torch
from torch import Tensor

TOLERANCE = 1e-9
MOST_ROUNDS = 200


def sinkhorn_divergence(first: Tensor, second: Tensor, cost: Tensor, blur: float) -> Tensor:
    """OT(a, b) − OT(a, a) / 2 − OT(b, b) / 2, after Feydy et al. (2019).

    OT is the cheapest plan's cost, plus `blur` times its KL divergence from a ⊗ b. The result is 0
    for equal distributions, and nears the Wasserstein distance as `blur` falls. The dual potentials
    are its gradient in the two distributions; `cost`, which is symmetric, gets none.
    """
    a, b, kernel = (each.detach().cpu().double() for each in (first, second, cost))
    a, b, kernel = a / a.sum(), b / b.sum(), (-kernel / blur).exp()
    u, v = _between(a, b, kernel)
    potentials = (blur * (u / _within(a, kernel)).log(), blur * (v / _within(b, kernel)).log())
    return first @ potentials[0].to(first) + second @ potentials[1].to(second)


def _between(a: Tensor, b: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor]:
    """The scalings with which a·u ⊗ b·v · kernel has the margins a and b.

    Words lie far apart, so little mass moves in one of Sinkhorn's rounds, and thousands would be
    needed. With a damped Newton step after each (Brauer et al. 2017), about ten are.
    """
    v = torch.ones_like(a)
    for _ in range(MOST_ROUNDS):
        u = 1 / (kernel @ (b * v))
        v = 1 / (kernel @ (a * u))
        density = u[:, None] * kernel * v
        margin = density @ b  # relative to a
        if not a @ (margin - 1).abs() > TOLERANCE:
            break
        curvature = torch.diag(margin + TOLERANCE) - (density * b) @ (density.T * a)
        step = torch.linalg.solve(curvature, 1 - margin)
        size = step.max() - step.min()
        u = u * ((step - a @ step) * size.log1p() / size).exp()
        v = 1 / (kernel @ (a * u))
    return u, v


def _within(a: Tensor, kernel: Tensor) -> Tensor:
    """The one scaling from a distribution to itself. Averaged steps reach it in a few dozen."""
    u = torch.ones_like(a)
    for _ in range(MOST_ROUNDS):
        before, u = u, (u / (kernel @ (a * u))).sqrt()
        if (u / before - 1).abs().max() < TOLERANCE:
            break
    return u
