"""Log-probabilities of chosen words, from a slice of the vocabulary's logits at a time."""

import torch
from torch import Tensor

from evenhand._backends.model import Model
from evenhand._backends.self_debias import SelfDebiased

WORDS_AT_ONCE = {"cpu": 2048}  # their logits stay in a processor's cache
ACCELERATOR_WORDS_AT_ONCE = 16_384


def log_probs(
    model: Model, features: Tensor, rows: Tensor, targets: Tensor, *, rough: bool = False
) -> Tensor:
    """`model.logits(features).log_softmax(-1)[rows, targets]`, and its gradient.

    `rough` lets the head work in bfloat16, which errs by about 0.01 nats on GPT-2.
    """
    if isinstance(model, SelfDebiased):
        return model.log_probs(features, rows, targets)
    learns = torch.is_grad_enabled() and any(each.requires_grad for each in model.head.parameters())
    if learns and not rough:
        return model.logits(features).log_softmax(-1)[rows, targets]
    words, columns = targets.unique(return_inverse=True)
    normalisers = (
        _learning_normalisers(model, features) if learns else _normalisers(model, features, rough)
    )
    return model.logits(features, words)[rows, columns] - normalisers[rows]


def _rough_logits(model: Model, features: Tensor, weight: Tensor, words: slice) -> Tensor:
    """What all the words share stays in float32: GPT-2's logits lie near -100, a few apart."""
    shared, bias = weight.detach().mean(0), model.head.bias
    own = features.bfloat16() @ (weight - shared).bfloat16().T
    logits = own.float().add_((features @ shared)[:, None])
    return model.scaled(logits if bias is None else logits + bias[words])


def _words_at_once(model: Model) -> int:
    return WORDS_AT_ONCE.get(model.device.type, ACCELERATOR_WORDS_AT_ONCE)


def _learning_normalisers(model: Model, features: Tensor) -> Tensor:
    """Each row's rough log-sum-exp over the vocabulary, with a gradient for the head too."""
    size = _words_at_once(model)
    # The gradient of each slice would be as large as the whole head, and that of a split is not.
    parts = [
        _rough_logits(model, features, weight, slice(at * size, (at + 1) * size)).logsumexp(-1)
        for at, weight in enumerate(model.head.weight.split(size))
    ]
    return torch.stack(parts).logsumexp(0)


def _normalisers(model: Model, features: Tensor, rough: bool) -> Tensor:
    """Each row's log-sum-exp over the vocabulary, under a frozen head.

    A row's gradient is as small as the row, so it is taken here, while the logits are at hand.
    """
    size, weight = _words_at_once(model), model.head.weight
    leaf = features.detach().requires_grad_(features.requires_grad)
    total = features.new_full((len(features), 1), -torch.inf)
    slope = torch.zeros_like(features)
    for start in range(0, model.head.out_features, size):
        words = slice(start, start + size)
        logits = (
            _rough_logits(model, leaf, weight[words], words) if rough else model.logits(leaf, words)
        )
        values = logits.detach()
        peak = values.amax(-1, keepdim=True).clamp(min=torch.finfo(values.dtype).min)
        odds = values.sub_(peak).exp_()
        earlier, total = total, total.logaddexp(peak + odds.sum(-1, keepdim=True).log())
        if logits.requires_grad:
            (part,) = torch.autograd.grad(logits, leaf, odds)
            slope.mul_((earlier - total).exp()).addcmul_(part, (peak - total).exp())
    return total[:, 0] + ((features - features.detach()) * slope).sum(-1)
