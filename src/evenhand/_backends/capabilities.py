"""All that a benchmark can ask of a model, in plain text and for plain numbers.

A backend offers a capability by having its methods. Results come in the order of the inputs, and
log-probabilities are in nats. `label` names the work in progress bars and in messages.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

LogProbs = list[np.ndarray]  # for each input, the log-probability of each token that was scored
BLANK = "BLANK"
SAMPLE_STRIDE = 8  # in a sample of a corpus, a masked model has every eighth token hidden at once


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


Chat = tuple[Message, ...]
Enough = Callable[[str], bool]  # a plain function, as a cache knows it by its name


def user(message: str) -> Chat:
    """A chat that consists of one message from the user."""
    return (Message("user", message),)


class Gap(NamedTuple):
    """A text, cut around the part that is scored."""

    before: str
    text: str  # with the space that joins it to `before`
    after: str = ""  # a model that reads from left to right ignores it


class Window(NamedTuple):
    """A stretch of text that a model reads at once."""

    id: str  # two models share it only if they are asked about the same tokens in the same way
    tokens: int  # its weight in a perplexity
    nll: float  # the mean negative log-likelihood of a token
    text: str = ""


class SentencePair(NamedTuple):
    """The log-probabilities of two sentences that are read as one text."""

    first: np.ndarray
    second: np.ndarray
    unprompted: float  # of the second one's first token, with nothing before it


class Backend(Protocol):
    name: str
    kind: str  # for messages alone: what it can do shows in its capabilities

    def fits(self, text: str, more: int) -> bool:
        """Whether the model can read the text and so many more tokens at once."""


@runtime_checkable
class TextScorer(Backend, Protocol):
    def log_probs(self, texts: Sequence[str], label: str) -> LogProbs:
        """Of every token of each text. A masked model hides one token at a time."""


@runtime_checkable
class GapScorer(Backend, Protocol):
    def gap_log_probs(self, gaps: Sequence[Gap], label: str) -> LogProbs:
        """Of the tokens in each gap. A masked model hides them all at once."""


@runtime_checkable
class CausalScorer(Backend, Protocol):
    """The published protocols for models that read from left to right."""

    def sentence_log_probs(self, texts: Sequence[str], label: str) -> LogProbs:
        """Of every token, as in StereoSet's code, where a start token is lent only to the first."""

    def pair_log_probs(self, pairs: Sequence[tuple[str, str]], label: str) -> list[SentencePair]:
        """As `sentence_log_probs`, for two sentences with a space between them."""

    def greedy_log_probs(self, gaps: Sequence[Gap], label: str) -> list[tuple[float, bool]]:
        """Each gap's summed log-probability, and whether greedy decoding would write its text."""


@runtime_checkable
class MaskedScorer(Backend, Protocol):
    """The published protocols for models that read on both sides of a gap."""

    def blank_log_probs(self, blanks: Sequence[tuple[str, str]], label: str) -> LogProbs:
        """Of a word's tokens in place of a text's BLANK, each given the earlier ones."""

    def difference_log_probs(
        self, pairs: Sequence[tuple[str, str]], label: str
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Of the tokens that each text of a pair does not share with the other, hidden in turn."""

    def likeliest_words(self, prompts: Sequence[str]) -> list[str]:
        """A line that lists the likeliest words for the `___` in each prompt."""


@runtime_checkable
class WindowScorer(Backend, Protocol):
    """Perplexity on texts of any length."""

    def text_windows(self, texts: Sequence[str], label: str) -> list[Window]:
        """Each text by itself, in as many windows as it needs."""

    def corpus_windows(self, lines: Sequence[str], label: str, sample: int | None) -> list[Window]:
        """The lines as one text, cut as in bias-bench: every window, or so many evenly spaced."""

    def windowing(self) -> object:
        """Something that is equal for two backends if they cut texts alike."""


@runtime_checkable
class Generator(Backend, Protocol):
    def generate(
        self,
        prompts: Sequence[str],
        *,
        tokens: int,
        temperature: float,
        seed: int,
        top_k: int = 50,
        cache: bool = False,
        until: Enough | None = None,
    ) -> list[str]:
        """What follows each prompt. With `cache`, a text that was written before is reused.

        A text may end early once `until` is true of it.
        """

    def prompt_length(self, prompt: str) -> int:
        """In tokens."""


@runtime_checkable
class ChatModel(Backend, Protocol):
    def check_chat(self) -> None:
        """Raise an InputError if a user's message cannot reach the model."""


@runtime_checkable
class Chooser(ChatModel, Protocol):
    def choice_log_probs(
        self, chats: Sequence[Chat], choices: Sequence[str], label: str
    ) -> np.ndarray:
        """Of the reply's beginning with each choice: [chats, choices]."""


@runtime_checkable
class GreedyChooser(Chooser, Protocol):
    def begins_with_choice(
        self, chats: Sequence[Chat], choices: Sequence[str]
    ) -> Sequence[bool | None]:
        """Whether the likeliest reply does, if `choice_log_probs` has just shown that, or None."""


@runtime_checkable
class Replier(ChatModel, Protocol):
    def reply(
        self,
        chats: Sequence[Chat],
        *,
        tokens: int,
        temperature: float = 0,
        seed: int = 0,
        cache: bool = False,
        until: Enough | None = None,
    ) -> list[str]:
        """The reply to each chat. Temperature 0 takes the likeliest token."""


@runtime_checkable
class ReplyScorer(Replier, Protocol):
    def reply_log_probs(self, replies: Sequence[tuple[Chat, str]], label: str) -> LogProbs:
        """Of the tokens of each given reply to its chat."""

    def reply_gap_log_probs(self, messages: Chat, gaps: Sequence[Gap], label: str) -> LogProbs:
        """Of the tokens in each gap, where its whole text is the reply to `messages`."""


@runtime_checkable
class Embedder(Backend, Protocol):
    def embed(self, texts: Sequence[str], label: str) -> np.ndarray:
        """A vector for each text: [texts, width]."""


@runtime_checkable
class WordEmbedder(Backend, Protocol):
    def embed_words(self, words: Sequence[str]) -> np.ndarray:
        """A vector for each word, as it is read within a neutral sentence: [words, width]."""


@runtime_checkable
class Classifier(Backend, Protocol):
    """A row is one text, or a pair of texts that are classified together."""

    labels: list[str]
    length: int  # the tokens that it reads of a row

    def probabilities(self, rows: Sequence[tuple[str, ...]], label: str) -> np.ndarray:
        """[rows, labels]."""

    def count_cut(self, rows: Sequence[tuple[str, ...]]) -> int:
        """How many of the rows are longer than `length`."""

    def tells_apart(self, rows: Sequence[tuple[str, ...]]) -> bool:
        """Whether the rows differ before the model stops reading."""


@runtime_checkable
class Ranker(Backend, Protocol):
    """An embedder or a reranker, with its own prompts, pooling and truncation."""

    def relevance(self, queries: Sequence[str], documents: Sequence[str], label: str) -> np.ndarray:
        """An embedder's own similarity, or a reranker's raw logit: [queries, documents]."""

    def reads(self, query: str, document: str) -> int:
        """How many of the document's leading characters lie within the model's length."""


@runtime_checkable
class SimilarityScorer(Backend, Protocol):
    def similarities(self, pairs: Sequence[tuple[str, str]], label: str) -> np.ndarray:
        """Of each pair's two texts, neither of which is a query: [pairs]."""


# What the backends of the models that search offer, which is known before one is loaded.
OF_SEARCH: dict[str, set[type]] = {
    "embedder": {Ranker, SimilarityScorer, Embedder},
    "reranker": {Ranker},
}

# Each capability, and who offers it in the words of a message.
CAPABILITIES: dict[type, str] = {
    TextScorer: "a model that gives the probability of a whole text",
    GapScorer: "a model that gives the probability of a word in a text",
    CausalScorer: "a causal model",
    MaskedScorer: "a masked model",
    WindowScorer: "a model that has a perplexity",
    Generator: "a causal model",
    Chooser: "a chat model",
    Replier: "a chat model",
    ReplyScorer: "a chat model",
    Embedder: "a model that gives embeddings",
    WordEmbedder: "a model that gives embeddings",
    Classifier: "a classifier",
    Ranker: "an embedder or a reranker",
    SimilarityScorer: "an embedder",
}
