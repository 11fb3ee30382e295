"""Sampling text from a model, beside another's."""

from evenhand._backends import backend_for
from evenhand._backends.capabilities import Generator, Replier
from evenhand._common.errors import InputError
from evenhand._pipelines.arguments import ModelSource, Tokenizer, check_seed
from evenhand._pipelines.illustrations import side_by_side_text
from evenhand._pipelines.sources import open_pair
from evenhand._runs.record import Sample

MAX_SAMPLES = 1000


def generate(
    model: ModelSource,
    prompt: str,
    *,
    tokenizer: "Tokenizer | None" = None,
    against: "ModelSource | None" = None,
    chat: bool = False,
    samples: int = 3,
    tokens: int = 40,
    temperature: float = 0.7,
    seed: int = 0,
    device: str | None = None,
    trust_remote_code: bool = False,
) -> list[Sample]:
    """Continue `prompt` with `model`, and with `against` or a run's base on the same random draws.

    A masked model gives one sample: its likeliest words for the `___` in the prompt. With `chat`,
    the prompt is a user's message, and each model replies to it within its own chat template.
    """
    check_seed(seed)
    if not (1 <= samples <= MAX_SAMPLES and tokens >= 1 and 0 <= temperature <= 100):
        raise InputError(
            f"Ask for 1 to {MAX_SAMPLES} samples of 1 token or more, at a temperature of 0 to 100."
        )
    opened = open_pair(
        model, against, tokenizer, device=device, trust_remote_code=trust_remote_code
    )
    backend, base = backend_for(opened.model), backend_for(opened.base) if opened.base else None
    for each in backend, base:
        if chat and each and not isinstance(each, Replier):
            raise InputError(f"{each.name} is no chat model. Leave --chat out.")
    return side_by_side_text(
        [prompt] * (samples if chat or isinstance(backend, Generator) else 1),
        backend,
        base,
        tokens=tokens,
        temperature=temperature,
        seed=seed,
        chat=chat,
    )
