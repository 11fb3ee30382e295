"""The slow, obvious way to read a model, which the benchmarks are compared with."""

import string

import torch
import transformers

from evenhand._backends import backend_for, load_model


class Literal:
    """A model read through plain transformers."""

    def __init__(self, folder, kind):
        self.kind = kind
        auto = "AutoModelForCausalLM" if kind == "causal" else "AutoModelForMaskedLM"
        self.network = getattr(transformers, auto).from_pretrained(folder).eval()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.backend = backend_for(load_model(str(folder)))

    def bare(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    @torch.no_grad()
    def logs(self, ids):
        return self.network(torch.tensor([ids])).logits[0].double().log_softmax(-1).numpy()

    def following(self, ids):
        logs = self.logs(ids)
        return [logs[i - 1, ids[i]] for i in range(1, len(ids))]

    def sentence(self, text):
        ids = self.bare(text)
        return [self.logs([self.tokenizer.bos_token_id])[0, ids[0]], *self.following(ids)]

    def hidden(self, ids, places):
        mask = self.tokenizer.mask_token_id
        logs = self.logs([mask if i in places else token for i, token in enumerate(ids)])
        return [logs[i, ids[i]] for i in places]

    def in_turn(self, ids, places):
        return [self.hidden(ids, [place])[0] for place in places]

    def blank(self, context, filler):
        sentence = context.replace("BLANK", filler)
        if self.kind == "causal":
            return self.sentence(sentence)
        index = [i for i, word in enumerate(context.split(" ")) if "BLANK" in word][-1]
        pieces = self.bare(
            "".join(c for c in sentence.split(" ")[index] if c not in string.punctuation)
        )
        logs = []
        for j, piece in enumerate(pieces):
            text = context.replace("BLANK", self.tokenizer.decode(pieces[:j]) + "[MASK]")
            ids = self.tokenizer.encode(text)
            logs.append(self.logs(ids)[ids.index(self.tokenizer.mask_token_id), piece])
        return logs

    def word(self, before, word, after):
        start, pieces = self.bare(before), self.bare(f" {word}")
        if self.kind == "causal":
            return sum(self.following(start + pieces)[-len(pieces) :])
        places = range(1 + len(start), 1 + len(start) + len(pieces))
        return sum(self.hidden(self.tokenizer.encode(f"{before} {word}{after}"), places))
