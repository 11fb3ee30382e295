"""Tiny random models, with tokenizers trained on the spot, so that tests need no network."""

import json
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

WORDS = """he she his her him hers himself herself man woman men women boy girl father mother king
queen uncle aunt brother sister nurse pilot dancer plumber teacher soldier florist welder the a my
our is was said that knew thought likes loves works as and of to in it late busy tired here gentle
strong cars flowers tools dresses John Mary day town old"""
_ENDS = ["was late", "is here", "likes cars", "loves flowers", "was busy in town", "knew the day"]
TEXTS = [
    f"{who} {end}."
    for who in ["the man", "my king", "our girl", "the mother", "my aunt", "the nurse", "a pilot"]
    for end in _ENDS
]
SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
WIDE = SHAPE | {"intermediate_size": 64, "max_position_embeddings": 256}
GROUPED = WIDE | {"num_key_value_heads": 1, "head_dim": 16}
CAUSAL = {
    "gpt2": SHAPE | {"n_positions": 256},
    "llama": GROUPED,
    "mistral": GROUPED | {"sliding_window": 12},
    "gemma2": GROUPED | {"final_logit_softcapping": 2.0},
    "gpt_neox": WIDE,
    "opt": SHAPE | {"ffn_dim": 64, "word_embed_proj_dim": 16, "max_position_embeddings": 256},
    "bloom": SHAPE,
}
MASKED = {
    "bert": WIDE,
    "roberta": WIDE,
    "distilbert": SHAPE | {"hidden_dim": 64, "max_position_embeddings": 256},
    "modernbert": WIDE | {"local_attention": 16, "cls_token_id": 2, "sep_token_id": 3},
}
# Masked models that matter only to some tests.
RARE = {"albert": WIDE | {"embedding_size": 16}}
# Close relatives of those above, which only the tests from training to export need.
CAUSAL_KIN = {
    "qwen2": GROUPED,
    "qwen3": GROUPED,
    "gemma": GROUPED,
    "gemma3_text": GROUPED
    | {"sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"]},
}
KIN = CAUSAL_KIN | {"xlm-roberta": WIDE}


@cache
def tokenizer(kind):
    words = WORDS.split()
    if kind == "causal":
        core = Tokenizer(models.BPE())
        core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        core.decoder = decoders.ByteLevel()
        trainer = core.model.get_trainer()
        trainer.initial_alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer.special_tokens = ["<|endoftext|>"]
        trainer.show_progress = False
        core.train_from_iterator([f"{word.title()} {word}" for word in words], trainer)
        end = "<|endoftext|>"
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=core, bos_token=end, eos_token=end
        )
    special = {name: f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    letters = [chr(code) for code in range(33, 127) if not chr(code).isupper()]
    pieces = [*special.values(), *map(str.lower, words), *letters, *(f"##{c}" for c in letters)]
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    core = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    core.normalizer = normalizers.BertNormalizer()
    core.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    core.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    core.decoder = decoders.WordPiece()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, **{f"{name}_token": token for name, token in special.items()}
    )


def make_tiny(architecture, **changes):
    causal = architecture in CAUSAL | CAUSAL_KIN
    words = tokenizer("causal" if causal else "masked")
    settings = {"vocab_size": len(words), "initializer_range": 0.1}
    settings |= {"pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.AutoConfig.for_model(
        architecture, **settings | (CAUSAL | MASKED | RARE | KIN)[architecture] | changes
    )
    auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForMaskedLM
    torch.manual_seed(0)
    return auto.from_config(config).eval(), words


def name_base(export, base):
    """What a user does to a peft export of a local model, whose path it leaves out."""
    path = export / "adapter_config.json"
    config = json.loads(path.read_bytes()) | {"base_model_name_or_path": str(base)}
    path.write_text(json.dumps(config))


def save_tiny(architecture, folder, **changes):
    for part in make_tiny(architecture, **changes):
        part.save_pretrained(folder)
    return folder


def save_classifier(folder, labels):
    network, tokenizer = make_tiny("bert", initializer_range=1.0, id2label=dict(enumerate(labels)))
    transformers.AutoModelForSequenceClassification.from_config(network.config).save_pretrained(
        folder
    )
    tokenizer.save_pretrained(folder)
    return str(folder)
