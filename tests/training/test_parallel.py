"""Every objective trains in two processes, on DDP and on FSDP, as it does in one."""

import sys
from functools import partial
from itertools import product

import pytest
import torch
from launching import launch
from safetensors.torch import load_file
from tiny import make_tiny

import evenhand
from evenhand._axes import Swapper, load_axis
from evenhand._backends import Model, fsdp, wrap_model
from evenhand._backends.dropout import set_rates
from evenhand._backends.memory import MemoryOptions
from evenhand._backends.task_model import for_labels
from evenhand._common import distributed
from evenhand._data import Data
from evenhand._data.examples import Example
from evenhand._recipes import Inputs, Sources, choose_recipe
from evenhand._tasks import winobias
from evenhand._tasks.crossed import CrossedInvariance
from evenhand._tasks.invariance import ClassifierSettings, Invariance
from evenhand._training import train
from evenhand._training.loop import trainable

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="forks")

PEOPLE = ["the man", "my king", "our girl", "the mother", "my aunt", "the nurse", "a pilot"]
ENDS = ["was late", "knew the pilot", "likes cars", "loves flowers", "said that he was in town"]
TEXTS = [f"{who} {end}." for who, end in product(PEOPLE, ENDS)]
# The objective, the architecture, the settings, and how memory is saved.
CASES = {
    "mirror": ("mirror", "bert", {"adapter": "full", "rows": 40}, MemoryOptions(70)),
    "mirror, causal": ("mirror", "gpt2", {"rows": 40}, MemoryOptions(200, True)),
    "alignment": (
        "alignment",
        "gpt2",
        {"batch": 5, "prefix_width": 8, "dropout": False, "facts": 1},
        MemoryOptions(None, True),
    ),
    "geometry": ("geometry", "bert", {"adapter": "full"}, MemoryOptions(50, True)),
    "cda": ("cda", "llama", {"batch": 6, "adapter": "lora"}, MemoryOptions(20)),
    "adept": ("adept", "bert", {"prefix_length": 4, "mentions": 3}, MemoryOptions()),
    "one mention": ("context-debias", "gpt2", {"mentions": 1}, MemoryOptions()),
    "auto-debias": ("auto-debias", "bert", {"batch": 3, "depth": 1}, MemoryOptions()),
    "winobias": ("winobias", "gpt2", {"batch": 3}, MemoryOptions()),
    "invariance": ("invariance", "bert", {"batch": 7}, MemoryOptions()),
    "causal-debias": ("invariance", "bert", {"penalty": "causal-debias"}, MemoryOptions()),
    "people": ("people", "bert", {"batch": 7}, MemoryOptions()),
    "one row": ("invariance", "bert", {"batch": 1, "invariance": 0}, MemoryOptions()),
}
MEANS = ("exp_avg", "momentum_buffer")  # of the gradients, in AdamW and in Muon
ON_FSDP = ["mirror", "mirror, causal", "alignment", "geometry", "cda", "adept"]


def set_up(name, architecture, values, axis, folder):
    base, values = wrap_model(*make_tiny(architecture)), values | {"steps": 2}
    if name in ("invariance", "people"):
        settings = ClassifierSettings(**values)
        model = settings.attach(for_labels(base, base, ["a", "b"], 128, 0), seed=0)
        examples = [Example(n, (text,), "ab"[n % 3 == 0]) for n, text in enumerate(TEXTS)]
        if name == "people":
            objective = CrossedInvariance(examples, [Swapper(axis)], settings, 0, people=True)
            return model, objective, settings
        return model, Invariance(examples, Swapper(axis), settings, 0), settings
    if name == "winobias":
        settings = winobias.TASK.settings(**values)
        model = settings.attach(base, seed=0)
        examples = [winobias.Example("pro", 1, text, "he", "nurse", "pilot") for text in TEXTS]
        return model, winobias.Margin(model, examples, settings.batch, 0), settings
    sources = Sources(axis, TEXTS, Data(), 0)
    recipe, (settings,) = choose_recipe(name, values)
    settings = recipe.complete(base, sources, recipe.for_model(settings, base))
    setup = recipe.set_up(Inputs(base, sources, False, folder), settings)
    set_rates(setup.model, hidden=0, attention=0)  # each process would draw other masks
    return setup.model, setup.objective, settings


def train_all(names, axis, folder):
    """Train each case, and keep what this process saw beside the checkpoint."""
    call, passes = Model._call, []

    def counted(self, network, layout, **options):
        if torch.is_grad_enabled():
            weights = self.network.parameters()
            sharded = any(type(weight).__name__ == "DTensor" for weight in weights)
            passes.append((len(layout.places), sharded or not fsdp.wanted()))
        return call(self, network, layout, **options)

    for name in names:
        *case, memory = CASES[name]
        model, objective, settings = set_up(*case, load_axis(str(axis)), folder / name)
        passes.clear()
        with memory.applied(), pytest.MonkeyPatch.context() as patch:
            patch.setattr(Model, "_call", counted)
            job = model, objective, settings, folder / name / "state.safetensors"
            train(*job, until=1)  # as when a checkpoint is scored
            history = train(*job)
        seen = history.losses, trainable(model), passes
        torch.save(seen, folder / name / f"{distributed.rank()}.pt")


def as_the_command(names, axis, folder, rank):
    evenhand.audit = lambda *_, **__: sys.exit(train_all(names, axis, folder))


@pytest.fixture(scope="module")
def folder(quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parallel")
    train_all(CASES, quick["axis"], folder / "one")
    for kind, names in ("ddp", list(CASES)), ("fsdp", ON_FSDP):
        before = partial(as_the_command, names, quick["axis"], folder / kind)
        statuses, said = launch("audit", "any", before=before, ACCELERATE_USE_FSDP=kind == "fsdp")
        assert statuses == [0, 0], "".join(said)
    return folder


@pytest.mark.parametrize(("kind", "name"), [*product(["ddp"], CASES), *product(["fsdp"], ON_FSDP)])
def test_two_processes_train_as_one(kind, name, folder):
    # An optimiser hides a gradient's scale from the weights, but keeps it in its own state.
    found, expected = (load_file(folder / k / name / "state.safetensors") for k in (kind, "one"))
    assert found.keys() == expected.keys()
    ours, theirs = (
        torch.cat([state[key].flatten() for key in expected if key.endswith(MEANS)])
        for state in (found, expected)
    )
    assert (ours - theirs).norm() < 2e-3 * theirs.norm()

    losses, _, whole = torch.load(folder / "one" / name / "0.pt")
    for rank in (0, 1):
        own, weights, passes = torch.load(folder / kind / name / f"{rank}.pt")
        for term, values in losses.items():
            assert own[term] == pytest.approx(values, rel=2e-3, abs=1e-6), term
        assert all(torch.equal(w, found[f"weight/{key}"]) for key, w in weights.items())
        assert all(sharded for _, sharded in passes)
        if whole and kind == "ddp":  # a classifier makes its passes in another way
            assert sum(texts for texts, _ in passes) < 0.8 * sum(texts for texts, _ in whole)
