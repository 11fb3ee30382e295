"""Tiny random models of the multimodal, mixture-of-experts and hybrid architectures."""

import torch
import transformers
from tiny import GROUPED, SHAPE

ALTERNATING = {"sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = GROUPED | {"num_local_experts": 4, "num_experts_per_tok": 2}
VISION = SHAPE | {"intermediate_size": 32, "image_size": 28, "patch_size": 14}
TEXT_ONLY = {
    "qwen3_moe": GROUPED
    | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "gpt_oss": EXPERTS | ALTERNATING,
    "llama4_text": EXPERTS | {"intermediate_size_mlp": 64},
    "phimoe": EXPERTS,
    "jamba": GROUPED
    | {"num_experts": 4, "attn_layer_period": 2, "attn_layer_offset": 1, "mamba_d_state": 4},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
}
# The settings of the text part, and of the vision tower.
MULTIMODAL = {
    "gemma3": (GROUPED | ALTERNATING, VISION),
    "gemma4": (
        GROUPED | ALTERNATING | {"hidden_size_per_layer_input": 8, "global_head_dim": 16},
        GROUPED | {"position_embedding_size": 16},
    ),
    "qwen3_5": (
        GROUPED
        | {"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2}
        | {"linear_num_value_heads": 2, "linear_key_head_dim": 8, "linear_value_head_dim": 8},
        {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
        | {"out_hidden_size": 32, "num_position_embeddings": 16},
    ),
    "llama4": (
        EXPERTS | {"intermediate_size_mlp": 64},
        VISION | {"vision_output_dim": 32, "projector_input_dim": 32, "projector_output_dim": 32},
    ),
    "mistral3": (GROUPED | {"model_type": "mistral"}, VISION | {"head_dim": 16}),
}


def auto_class(architecture):
    if architecture in MULTIMODAL:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def make_current(architecture, tokenizer):
    special = {f"{n}_token_id": getattr(tokenizer, f"{n}_token_id") for n in ("bos", "eos", "pad")}
    common = special | {"vocab_size": len(tokenizer), "initializer_range": 0.1}
    if architecture in MULTIMODAL:
        text, vision = MULTIMODAL[architecture]
        if architecture == "gemma4":
            common["vocab_size_per_layer_input"] = len(tokenizer)
        settings = {"text_config": common | text, "vision_config": dict(vision)}
    else:
        settings = common | TEXT_ONLY[architecture]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, **settings)
    return auto_class(architecture).from_config(config).eval()
