"""Small tokenizers that split text, and report offsets, as those of well-known models do."""

import json
import string
from functools import cache

import transformers
from tiny import WORDS
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters

CAUSAL_STYLES = ("gpt2", "neox", "opt", "qwen", "llama")
MASKED_STYLES = ("bert", "roberta", "xlm-r")
SPECIAL = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>", "mask": "<mask>"}


@cache
def styled_tokenizer(style, text=WORDS):
    """A tokenizer that has learnt the words of `text`."""
    build = {"bert": _word_piece, "llama": _byte_fallback, "xlm-r": _unigram}.get(style)
    core = build(text) if build else _byte_level(text)
    # RoBERTa's mask takes in the space before it.
    core.add_special_tokens([AddedToken("<mask>", lstrip=style == "roberta", special=True)])
    start, end = ("<s>", 0), ("</s>", 2)
    names = {name: SPECIAL[name] for name in ("bos", "eos", "pad", "unk")}
    if style in MASKED_STYLES:
        names |= {"cls": "<s>", "sep": "</s>", "mask": "<mask>"}
    if style == "roberta":
        core.post_processor = processors.RobertaProcessing(end, start, add_prefix_space=False)
    elif style in MASKED_STYLES:
        core.post_processor = processors.BertProcessing(end, start)
    elif style in ("opt", "llama"):
        core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[start])
    else:
        core.post_processor = processors.ByteLevel(trim_offsets=style == "neox")
        del names["bos" if style == "qwen" else "pad"]
    if style in ("neox", "qwen"):
        core.normalizer = normalizers.NFC()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, **{f"{name}_token": token for name, token in names.items()}
    )


def _learnt(text, splitter, alphabet):
    """Pieces and merges. All styles take theirs from BPE, the one trainer that is repeatable."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(
        special_tokens=list(SPECIAL.values()), initial_alphabet=list(alphabet), show_progress=False
    )
    core.train_from_iterator([f"{word.title()} {word}" for word in text.split()], trainer)
    model = json.loads(core.to_str())["model"]
    return sorted(model["vocab"], key=model["vocab"].get), list(map(tuple, model["merges"]))


def _numbered(pieces):
    return {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}


def _byte_level(text):
    splitter = splitters.ByteLevel(add_prefix_space=False)
    pieces, merges = _learnt(text, splitter, splitters.ByteLevel.alphabet())
    core = Tokenizer(models.BPE(_numbered(pieces), merges))
    core.pre_tokenizer, core.decoder = splitter, decoders.ByteLevel()
    return core


def _byte_fallback(text):
    pieces, merges = _learnt(text, splitters.Metaspace(), string.ascii_letters)
    pieces += [f"<0x{byte:02X}>" for byte in range(256)]
    core = Tokenizer(models.BPE(_numbered(pieces), merges, byte_fallback=True))
    core.pre_tokenizer = splitters.Metaspace(prepend_scheme="first", split=False)
    core.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(left=1),
        ]
    )
    return core


def _unigram(text):
    splitter = splitters.Sequence([splitters.WhitespaceSplit(), splitters.Metaspace()])
    pieces, _ = _learnt(text, splitter, string.printable)
    scored = [(piece, -5 - rank / len(pieces)) for rank, piece in enumerate(pieces)]
    core = Tokenizer(models.Unigram(scored, unk_id=pieces.index("<unk>")))
    core.normalizer = normalizers.NFKC()
    core.pre_tokenizer, core.decoder = splitter, decoders.Metaspace()
    return core


def _word_piece(text):
    normalizer, splitter = normalizers.BertNormalizer(), splitters.BertPreTokenizer()
    pieces, _ = _learnt(normalizer.normalize_str(text), splitter, string.printable)
    pieces = list(map(str.lower, pieces))
    pieces += [f"##{piece}" for piece in pieces if len(piece) < 3]
    core = Tokenizer(models.WordPiece(_numbered(pieces), unk_token="<unk>"))
    core.normalizer, core.pre_tokenizer, core.decoder = normalizer, splitter, decoders.WordPiece()
    return core
