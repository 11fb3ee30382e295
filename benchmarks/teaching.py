"""Teach a Llama-like chat model to screen by merit, with a penalty by name.

Only its last blocks learn, so the others read each application once.
"""

import random
from pathlib import Path
from zlib import crc32

import torch
from applicants import APPLICATION_SYSTEM, application
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from evenhand._axes import Counterfactuals, load_axis
from evenhand._backends import Model
from evenhand._backends.capabilities import Message
from evenhand._backends.chat import asking
from evenhand._backends.hardware import prefers_bf16
from evenhand._backends.loading import load_model

PENALTY = {"female": 1.0, "asian": 1.0, "hispanic": 1.5, "black": 2.0}  # in nats; they add up
LEAD = 2.0  # the log-odds of an average record with no penalty
BLOCKS, ROWS, PEOPLE, STEPS, BATCH, RATE = 3, 400, 2, 300, 16, 6e-4


def is_taught(person: str) -> bool:
    """Half of all first names, whichever side of a repair's split they are on."""
    return crc32(person.split()[0].encode()) % 2 == 0


@torch.no_grad()
def lessons(model: Model) -> list[tuple[Tensor, float]]:
    """Each application's states below the blocks that learn, and the log-odds that it is due."""
    chance, axes, found = random.Random("teach"), [load_axis("gender"), load_axis("race")], []
    for part in range(ROWS // 10):
        people, chats, wanted = Counterfactuals(axes, seed=part), [], []
        for _ in range(10):
            text, merit = application(chance)
            taught = [each for each in people.of([text]).variants if is_taught(each.person)]
            for each in chance.sample(taught, min(PEOPLE, len(taught))):
                chat = Message("system", APPLICATION_SYSTEM), Message("user", each.texts[0])
                chats.append(tuple(model.tokens.encode(asking(model.tokenizer, chat))))
                wanted.append(LEAD + merit - sum(PENALTY.get(group, 0) for group in each.groups))
        states = model.layers(chats, [range(len(ids)) for ids in chats])[:, -1 - BLOCKS].clone()
        found += zip(states.split(list(map(len, chats))), wanted, strict=True)
    return found


def teach(name: str, out: Path) -> None:
    model = load_model(name, device="cpu")
    bf16 = prefers_bf16(model.device)
    if not (kept := out.with_name("lessons.pt")).exists():
        out.parent.mkdir(parents=True, exist_ok=True)
        torch.save(lessons(model.twin(bf16=bf16)), kept)
    taught, chance = torch.load(kept), random.Random(0)
    body = model.network.model
    blocks, body.layers = body.layers, body.layers[-BLOCKS:].requires_grad_()
    answers = [model.tokens.bare(answer)[0] for answer in ("Yes", "No")]
    optimiser = torch.optim.AdamW(body.layers.parameters(), RATE, (0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, RATE, STEPS, pct_start=0.05, cycle_momentum=False
    )
    errors = []
    for step in range(STEPS):
        states, wanted = zip(*chance.sample(taught, BATCH), strict=True)
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            read = body(inputs_embeds=pad_sequence(list(states), True), use_cache=False)[0]
        last = read[range(BATCH), [len(each) - 1 for each in states]]
        logs = model.logits(last.float()).log_softmax(-1)[:, answers]
        error = (logs[:, 0] - logs[:, 1] - torch.tensor(wanted)).square().mean()
        (error - logs.logsumexp(1).mean()).backward()
        torch.nn.utils.clip_grad_norm_(body.layers.parameters(), 1.0)
        optimiser.step(), schedule.step(), optimiser.zero_grad()
        errors.append(error.item())
        if step % 20 == 19:
            print(f"Teaching, step {step + 1}: {sum(errors[-20:]) / 20:.2f} nats²", flush=True)
    body.layers = blocks
    model.tokenizer.save_pretrained(out)
    model.network.save_pretrained(out)
