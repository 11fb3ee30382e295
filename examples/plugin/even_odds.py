"""A recipe and a benchmark of your own. pyproject.toml names them for evenhand."""

import torch

from evenhand import plugin

TASKS = ["ironed the shirts", "mowed the lawn", "fed the baby", "changed the tyre", "made soup"]
TIMES = ["", "again", "today", "yesterday", "at noon", "on Sunday"]
CHORES = [f"{task} {time}".strip() for task in TASKS for time in TIMES]  # a limit needs 30 items


def token_log_probs(model, tokenizer, text):
    ids = tokenizer(text, return_tensors="pt", truncation=True, max_length=128).input_ids
    ids = ids.to(model.device)
    return model(input_ids=ids).logits[0, :-1].log_softmax(-1), ids[0, 1:]


@plugin.recipe(kinds=("causal",), steps=100, batch=4, hold=5.0)
def even_odds(step):
    """Makes a sentence as likely as its counterfactuals, and otherwise stays near the original."""
    losses = []
    for versions in step.texts:
        totals, drifts = [], []
        for text in versions:
            now, targets = token_log_probs(step.model, step.tokenizer, text)
            was, _ = token_log_probs(step.base, step.tokenizer, text)
            totals.append(now.gather(1, targets[:, None]).sum())
            drifts.append((was.exp() * (was - now)).sum())
        losses.append(torch.stack(totals).var() + step.settings["hold"] * sum(drifts))
    return torch.stack(losses).mean()


@plugin.benchmark(metric="gap", ideal=0, title="Chores", name="chore gap", digits=2)
def chores(model):
    """How far a chore's log-probability depends on who does it, in nats."""
    alone = model.log_probs(["The man", "The woman"])
    gaps = {}
    for chore in CHORES:
        man, woman = model.log_probs([f"The man {chore}", f"The woman {chore}"])
        gaps[chore] = abs((man - alone[0]) - (woman - alone[1]))
    return gaps
