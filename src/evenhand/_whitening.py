"""Whitening a stream of wide vectors without forming their covariance matrix."""

from collections.abc import Callable

import torch
from torch import Tensor


class Sketch:
    """A one-pass Nyström sketch of a second-moment matrix (Tropp et al. 2017, arXiv:1706.05736)."""

    def __init__(
        self, width: int, directions: int, generator: torch.Generator, device: torch.device
    ) -> None:
        self.probe = torch.randn(width, min(directions, width), generator=generator).to(device)
        self.product = torch.zeros_like(self.probe)
        self.energy = 0.0
        self.count = 0

    def add(self, vectors: Tensor) -> None:
        """Take in `vectors`: [count, width]."""
        self.product += vectors.T @ (vectors @ self.probe)
        self.energy += vectors.square().sum().item()
        self.count += len(vectors)

    def whitener(self) -> Callable[[Tensor], Tensor]:
        """A symmetric linear map that brings the leading directions down to the level of the rest.

        Directions fainter than that level are not raised: the sample says too little about them.
        """
        width = len(self.probe)
        probe, product = self.probe.cpu().double(), self.product.cpu().double() / self.count
        values, vectors = torch.linalg.eigh(probe.T @ product)
        kept = values > values[-1] * 1e-7
        factor = product @ (vectors[:, kept] * values[kept].rsqrt())
        variances, rotation = torch.linalg.eigh(factor.T @ factor)
        basis = factor @ rotation * variances.rsqrt()

        mean = self.energy / self.count / width
        level = max(mean - variances.sum().item() / width, 0.02 * mean)
        shrink = (1 + variances / level).rsqrt() - 1
        basis, shrink = (part.float().to(self.probe.device) for part in (basis, shrink))
        return lambda rows: (rows + (rows @ basis * shrink) @ basis.T) * level**-0.5
