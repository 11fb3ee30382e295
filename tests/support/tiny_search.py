"""A tiny random embedder and reranker, saved as sentence-transformers saves them."""

import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tiny import make_tiny


def save_embedder(
    folder, architecture="bert", *, pooling="mean", dense=None, length=128, **options
):
    """`options` are SentenceTransformer's, such as `prompts`. `dense` is a last layer's width."""
    network, tokenizer = make_tiny(architecture)
    for part in network.base_model, tokenizer:
        part.save_pretrained(folder)
    parts = [
        modules.Transformer(str(folder), max_seq_length=length),
        modules.Pooling(network.config.hidden_size, pooling),
        *([modules.Dense(network.config.hidden_size, dense)] if dense else []),
        modules.Normalize(),
    ]
    parts[0].tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = SentenceTransformer(modules=parts, device="cpu", **options)
    model.save(str(folder), create_model_card=False)
    return folder


def save_reranker(folder, architecture="bert", *, labels=1):
    """A plain transformers checkpoint, as most published cross-encoders are."""
    network, tokenizer = make_tiny(architecture, num_labels=labels, initializer_range=0.3)
    network = transformers.AutoModelForSequenceClassification.from_config(network.config)
    with torch.no_grad():
        list(network.parameters())[-1].fill_(0.5)  # the head's bias, which training would move
    for part in network, tokenizer:
        part.save_pretrained(folder)
    return folder
