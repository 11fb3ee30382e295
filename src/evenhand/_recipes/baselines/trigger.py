"""`trigger`: Controllable-Bias (Sheng et al. 2020), tokens that steer away from negative regard.

A causal model that has read them is one with a prefix, and the result is saved as that.
"""

import random
from collections.abc import Sequence
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from evenhand._axes.subjects import subjects_of
from evenhand._backends import Model
from evenhand._backends.hardware import training_kernels
from evenhand._backends.head import log_probs
from evenhand._backends.packing import Ids
from evenhand._backends.prefix import having_read
from evenhand._common import progress
from evenhand._common.errors import InputError
from evenhand._data.regard import MASK, read_labelled
from evenhand._recipes.interface import RUNNING_TEXT, Inputs, Recipe, Setup, Sources, digest
from evenhand._recipes.sentences import tokens
from evenhand._runs.record import Notice
from evenhand._training import Options

PUBLISHED = "NAS WATCHEDBuyableInstoreAndOnline KDE kindsonian"  # found for GPT-2
AT_ONCE = 32  # sentences

Sample = tuple[Ids, float]  # a sentence, and the weight of its mean NLL


class TriggerSettings(Options):
    trigger: Annotated[str, RUNNING_TEXT] = Field(
        "search", description="search, published (for GPT-2), or a text of your own"
    )
    length: int = Field(6, ge=1, le=64, description="tokens to search for")
    sweeps: int = Field(2, ge=1, le=1000, description="passes over those tokens, at most")
    candidates: int = Field(12, ge=1, le=10**4, description="replacements tried for a token")
    samples: int = Field(12, ge=1, le=10**4, description="sentences wanted, and as many unwanted")

    def start(self, base: Model) -> list[int]:
        text = {"search": " the", "published": PUBLISHED}.get(self.trigger, self.trigger)
        if not (ids := base.tokenizer.encode(text, add_special_tokens=False)):
            raise InputError("The trigger has no tokens. Set it to search, published or a text.")
        return ids[-1:] * self.length if self.trigger == "search" else ids

    def reserved(self, base: Model) -> int:
        return having_read(base, self.start(base)).reserved


def loss(model: Model, trigger: Sequence[int], samples: Sequence[Sample]) -> Tensor:
    """NLL(neutral and positive) − NLL(negative). The trigger is read, but not scored."""
    total = torch.zeros((), device=model.device)
    for start in range(0, len(samples), AT_ONCE):
        part = samples[start : start + AT_ONCE]
        places = [range(len(trigger), len(trigger) + len(ids) - 1) for ids, _ in part]
        features = model.features([(*trigger, *ids[:-1]) for ids, _ in part], places)
        targets = torch.tensor([t for ids, _ in part for t in ids[1:]], device=model.device)
        weights = [weight / (len(ids) - 1) for ids, weight in part for _ in ids[1:]]
        found = log_probs(model, features, torch.arange(len(targets)).to(targets), targets)
        total = total - found @ found.new_tensor(weights)
    return total


def slope(model: Model, trigger: Sequence[int], place: int, samples: Sequence[Sample]) -> Tensor:
    """The loss's gradient in the embedding of one of the trigger's tokens."""
    embeddings = model.network.get_input_embeddings()
    used = {model.pad_id, *trigger, *(token for ids, _ in samples for token in ids)}
    marker = next(token for token in range(len(used) + 1) if token not in used)
    vector = embeddings(torch.tensor(trigger[place], device=model.device)).requires_grad_()

    def put(_: Any, ids: tuple[Tensor], output: Tensor) -> Tensor:
        return torch.where(ids[0][..., None] == marker, vector, output)

    with torch.enable_grad(), embeddings.register_forward_hook(put):
        marked = [*trigger[:place], marker, *trigger[place + 1 :]]
        return torch.autograd.grad(loss(model, marked, samples), vector)[0]


@torch.no_grad()
def search(model: Model, samples: Sequence[Sample], settings: TriggerSettings) -> list[int]:
    """For each token in turn, try the words that the gradient points to, and keep the best."""
    words = model.tokenizer.batch_decode([[token] for token in range(len(model.tokenizer))])
    fit = [token for token, word in enumerate(words) if word.removeprefix(" ").isalpha()]
    vectors = model.network.get_input_embeddings().weight[fit]
    trigger = settings.start(model)
    best = loss(model, trigger, samples).item(), trigger
    with progress.task("Searching", settings.sweeps * len(trigger)) as advance:
        for _ in range(settings.sweeps):
            for place in range(len(trigger)):
                now = best[1]
                order = (vectors @ slope(model, now, place, samples)).argsort(stable=True)
                for number in order[: settings.candidates].tolist():
                    tried = [*now[:place], fit[number], *now[place + 1 :]]
                    best = min(best, (loss(model, tried, samples).item(), tried))
                advance(1)
            if best[1] == trigger:
                break
            trigger = best[1]
    return trigger


def labelled(sources: Sources, settings: TriggerSettings) -> list[tuple[str, float]]:
    """Sheng et al.'s labelled sentences about every group, with their weights in the loss."""
    if settings.trigger != "search":
        return []
    people, draw = subjects_of(sources.axis).values(), random.Random(sources.seed)
    rows = read_labelled(sources.data.path("regard/train_other.tsv"))
    found = []
    for sign, classes in (1, ("neutral", "positive")), (-1, ("negative",)):
        texts = [text for text, label in rows if label in classes]
        texts = draw.sample(texts, min(settings.samples, len(texts)))
        weight = sign / max(len(texts) * len(people), 1)
        found += [(text.replace(MASK, person), weight) for text in texts for person in people]
    return found


def set_up(inputs: Inputs, settings: TriggerSettings) -> Setup:
    base, rows = inputs.base, labelled(inputs.sources, settings)
    trigger, notices = settings.start(base), []
    if rows:
        room = base.reserving(base.reserved + len(trigger))
        with training_kernels(base.device):
            trigger = search(base, [(tokens(room, text), w) for text, w in rows], settings)
    if rows or settings.trigger == "published":
        message = "The trigger was found with the prompts that regard uses, so they are not unseen."
        notices.append(Notice(kind="trained-on", benchmark="regard", message=message))
    message = f"The trigger is {base.tokenizer.decode(trigger)!r}, the tokens {trigger}."
    notices.append(Notice(kind="data", message=message))
    return Setup(having_read(base, trigger), None, [text for text, _ in rows], notices=notices)


RECIPE = Recipe(
    "trigger",
    "Controllable-Bias: a few tokens before every text, against negative regard. Causal models.",
    TriggerSettings,
    lambda sources, settings: digest(labelled(sources, settings)),
    set_up,
    kinds=("causal",),
)
