"""Which backend answers for a loaded model."""

from evenhand._backends.capabilities import Backend
from evenhand._backends.causal import CausalBackend, ChatBackend
from evenhand._backends.chat import is_chat_model
from evenhand._backends.classifying import ClassifierBackend
from evenhand._backends.masked import MaskedBackend
from evenhand._backends.model import Model
from evenhand._backends.rewriting import RewritingBackend, Rewritten
from evenhand._backends.search_model import SearchModel
from evenhand._backends.searching import EmbedderBackend, RerankerBackend
from evenhand._backends.seq2seq import Seq2SeqBackend, Seq2SeqModel
from evenhand._backends.server import ServerBackend
from evenhand._backends.task_model import TaskModel


def backend_for(model: Model | ServerBackend, *, cache: bool = True) -> Backend:
    if isinstance(model, ServerBackend):
        return model
    if isinstance(model, SearchModel):
        return (EmbedderBackend if model.use == "embedder" else RerankerBackend)(model, cache=cache)
    if isinstance(model, TaskModel):
        return ClassifierBackend(model, cache=cache)
    if isinstance(model, Seq2SeqModel):
        return Seq2SeqBackend(model, cache=cache)
    if isinstance(model, Rewritten):
        return RewritingBackend(model, cache=cache)
    if is_chat_model(model):
        return ChatBackend(model, cache=cache)
    return (CausalBackend if model.causal else MaskedBackend)(model, cache=cache)
