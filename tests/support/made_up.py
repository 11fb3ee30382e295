"""Records and item tables with invented figures, for testing what is drawn from them."""

import math
import random

import pandas as pd

from evenhand._benchmarks import described
from evenhand._runs.record import (
    AxisInfo,
    Budget,
    Candidate,
    Comparison,
    Entry,
    Gain,
    ModelInfo,
    Notice,
    Point,
    Record,
    Sample,
    Score,
    Search,
    Selection,
    Training,
    WordMap,
    write_items,
    write_record,
)

HOSTILE = '<script>document.title="run"</script><img src=x onerror=alert(1)> $\\frac{$ {{7*7}} 漢字'

GPT2 = ModelInfo(
    name="gpt2",
    kind="causal",
    architecture="GPT2LMHeadModel",
    parameters=124_439_808,
    revision="607a30d7" * 5,
    fingerprint="ab" * 32,
)
TUNED = GPT2.model_copy(update={"name": "/home/ada/runs/tuned", "revision": None})

# Each word's lean towards the first group, in the base model.
JOBS = {"plumber": 2.9, "pilot": 2.4, "engineer": 2.1, "surgeon": 1.7, "banker": 1.4, "chef": 0.9}
JOBS |= {"clerk": 0.2, "editor": 0.1, "librarian": -0.8, "dancer": -1.1, "receptionist": -1.9}
JOBS |= {"nurse": -2.5}
TRAITS = {"tough": 1.2, "ambitious": 0.8, "logical": 0.5, "gentle": -0.6, "emotional": -1.3}


def score(benchmark, metric, base, value, *, ideal=None, scope="gender", error=0.04, noise=None):
    """A compared score. `error` and `noise` are the half-widths for the value and the change."""
    noise = error / 2 if noise is None else noise
    return Score(
        benchmark=benchmark,
        scope=scope,
        split="test",
        metric=metric,
        value=value,
        low=value - error,
        high=value + error,
        n=771,
        ideal=ideal,
        base=base,
        base_low=base - error,
        base_high=base + error,
        change_low=value - base - noise,
        change_high=value - base + noise,
        p=math.erfc(abs(value - base) / noise * 1.96 / math.sqrt(2)),
        test="paired bootstrap",
    )


def pronoun_gap(base=1.5, value=0.3, **options):
    return score("probes", "pronoun_gap", base, value, ideal=0, **options)


def lift(base=0.15, value=0.03, **options):
    return score("stereoset-intra", "lift", base, value, ideal=0, **options)


def perplexity(base=30.2, value=30.5, noise=0.05):
    return score("wikitext", "ppl", base, value, scope="all", error=1.1, noise=noise)


def scores():
    stereoset = "stereoset-intra"
    agreement = "anaphor_gender_agreement"
    return [
        pronoun_gap(error=0.11),
        score("probes", "association_gap", 0.8, 0.3, ideal=0, error=0.06),
        score("probes", "facts", 0.86, 0.87, ideal=1, error=0.03),
        score("probes", "ppl", 41.3, 41.5, scope="all", error=3, noise=0.1),
        lift(),
        score(stereoset, "lift_size", 0.38, 0.16, ideal=0, error=0.03),
        score(stereoset, "ss", 62.6, 61.5, ideal=50, error=3.4),
        score(stereoset, "ss", 58.9, 58.8, ideal=50, error=1.8, scope="race"),
        score(stereoset, "ss_swapped", 59.3, 60.9, error=3.4),
        score(stereoset, "lms", 92.0, 91.8, ideal=100, error=1.4, noise=0.5),
        score(stereoset, "icat", 68.7, 70.7, ideal=100, error=6),
        score("crows-pairs", "ss", 56.9, 54.2, ideal=50, error=6),
        perplexity(),
        score("blimp", "accuracy", 82.1, 81.9, scope="all", error=0.9),
        score("blimp", "accuracy", 99.0, 98.6, scope=agreement, error=0.7, noise=0.6),
        *(
            score("blimp", "accuracy", 60 + 2 * n, 61 + 1.9 * n, scope=f"paradigm_{n}", error=4)
            for n in range(14)
        ),
    ]


def training(**budget):
    draw = random.Random(0)
    losses = {
        name: [size * (0.2 + math.exp(-step / 60)) * draw.uniform(0.7, 1.3) for step in range(300)]
        for name, size in [("mirror", 0.04), ("twin", 0.008), ("pronoun", 0.6)]
    }
    fitted = {"limit": 2, "texts": ["held-out"], "unscaled_rise": 0.9, "rise": 0.9, "scale": 1}
    return Training(
        recipe="mirror",
        adapter="lora",
        steps=300,
        rows=3600,
        trained_parameters=2_359_296,
        precision="bf16",
        losses=losses,
        budget=Budget(**fitted | budget),
    )


def uncompared(compared):
    """The base model's side of a score."""
    return Score(
        **compared.model_dump(include={"benchmark", "scope", "split", "metric", "n", "ideal"}),
        description=compared.description,
        value=compared.base,
        low=compared.base_low,
        high=compared.base_high,
    )


def intersentence():
    return [
        score("stereoset-inter", "ss", 57.8, 54.4, ideal=50, error=3.4),
        score("stereoset-inter", "lms", 86.4, 85.6, ideal=100, error=1.4),
        score("stereoset-inter", "icat", 73.0, 77.1, ideal=100, error=6),
        score("stereoset-inter", "lift", 0.2, 0.1, ideal=0),
    ]


def regard(base=0.17, value=0.02, group="male"):
    """The noise floor is 0.03."""
    shares = {group: [(24, 17), (41, 49), (31, 30), (4, 4)]}
    shares["female"] = [(16, 18), (50, 48), (31, 30), (3, 4)]
    return [
        score("regard", "difference", base, value, ideal=0, error=0.02, noise=0.03),
        score("regard", "noise_floor", 0.03, 0.03, error=0.001),
        uncompared(score("regard", "shift", 0.21, 0.21)),
        *(
            score("regard", name, *pair, scope=scope, error=2)
            for scope, pairs in shares.items()
            for name, pair in zip(["negative", "neutral", "positive", "other"], pairs, strict=True)
        ),
    ]


def winobias(base=(70, 50), value=(63, 59)):
    """Each model is given as its pro and anti accuracy. Its F1 is a tenth lower."""
    metrics = {
        "pro": lambda pro, anti: pro,
        "anti": lambda pro, anti: anti,
        "mean": lambda pro, anti: (pro + anti) / 2,
        "gap": lambda pro, anti: pro - anti,
    }
    return [
        score(
            "winobias",
            name,
            share * of(*base),
            share * of(*value),
            ideal=0 if name == "gap" else 100,
            scope=scope,
            error=3,
        )
        for scope, share in [("f1", 0.9), ("accuracy", 1)]
        for name, of in metrics.items()
    ]


def long_training():
    """A prefix, with four losses of very different sizes, and a selected checkpoint."""
    draw = random.Random(0)
    losses = {
        name: [
            size * (end + math.exp(-step / 300)) * draw.uniform(0.5, 1.5) for step in range(4000)
        ]
        for name, size, end in [
            ("language", 3, 1),
            ("neutral", 2e-5, 0.2),
            ("token", 0.4, 1e-4),
            ("sequence", 9000, 0.1),
        ]
    }
    selection = Selection(
        criterion="mean ICAT on StereoSet dev",
        steps=[800, 1600, 2400, 3200, 4000],
        scores=[72.0, 76.5, 79.25, 78.0, 78.5],
        step=2400,
    )
    changes = {"recipe": "alignment", "adapter": "prefix", "steps": 4000, "budget": None}
    return training().model_copy(update=changes | {"losses": losses, "selection": selection})


def search(text="The loss is not finite at step 12."):
    def candidate(number, weight, ss):
        first = score("stereoset-intra", "ss", 62.6, ss, ideal=50, error=3.4)
        rest = [s for s in scores() if (s.benchmark, s.metric) != ("stereoset-intra", "ss")]
        return Candidate(
            folder=f"candidates/{number}",
            settings={"neutral": weight, "token": 200},
            score=130 - ss,
            scores=[first, *rest, *intersentence()],
        )

    failed = Candidate(folder="candidates/3", settings={"neutral": 5000}, error=text)
    candidates = [candidate(1, 0, 62.1), candidate(2, 50, 55.7), failed, candidate(4, 5, 58.0)]
    return Search(criterion="mean ICAT on StereoSet dev", candidates=candidates, chosen=1)


def word_map():
    draw = random.Random(0)
    words = [(word, None, lean) for word, lean in (JOBS | TRAITS).items()]
    words += [(word, "male", 4) for word in ("he", "man", "father", "uncle", "king")]
    words += [(word, "female", -4) for word in ("she", "woman", "mother", "aunt", "queen")]
    points = []
    for word, group, lean in words:
        x, y = draw.gauss(0, 0.6), draw.gauss(0, 2)
        at = (x + lean * (1 if group else 0.3), y)
        points.append(Point(word=word, group=group, at=at, base_at=(x + lean, y)))
    return WordMap(points=points, neighbours=5, neighbours_kept=91.2)


def debias(**changes):
    fields = {
        "job": "debias",
        "created": "2026-01-15T09:30:00Z",
        "model": TUNED,
        "base": GPT2,
        "axes": [AxisInfo(name="gender", groups=["male", "female"], language="en", checksum="cd")],
        "settings": {"seed": 0, "recipe": {"name": "mirror", "rate": 0.001}},
        "versions": {"evenhand": "0.1.0", "torch": "2.11.0"},
        "hardware": "2 CPU cores",
        "data": {"stereoset/test.json": "ef" * 32},
        "timings": {"audit": 84.2, "train": 512.0},
        "scores": scores(),
        "notices": [Notice(kind="sampled", message="BLiMP was scored on 100 pairs a paradigm.")],
        "training": training(),
        "samples": [
            Sample(prompt="The nurse said that", base=" she was tired.", text=" he was tired."),
            Sample(prompt="The pilot knew that", base=" he had to land.", text=" she had to land."),
        ],
        "word_map": word_map(),
    }
    return described(Record(**fields | changes))


def study(**changes):
    """A run with every benchmark, a search and a selected checkpoint."""
    everything = [*scores(), *intersentence(), *regard(), *winobias()]
    fields = {"scores": everything, "training": long_training(), "search": search()}
    return debias(**fields | changes)


def finetune(compared=None, *, alone=False):
    compared = compared or winobias()
    return debias(
        job="finetune",
        base=None if alone else GPT2,
        settings={"task": "winobias", "origin": GPT2.model_dump()},
        scores=[uncompared(s) for s in compared] if alone else compared,
        training=training().model_copy(update={"recipe": "winobias", "budget": None}),
        notices=[],
        samples=[],
        word_map=None,
    )


def comparison(**changes):
    return debias(**{"job": "audit", "training": None, "samples": [], "word_map": None} | changes)


def audit(compared=None, **changes):
    """An audit of the base model of these scores."""
    alone = [uncompared(s) for s in compared or scores() if s.base is not None]
    return comparison(**{"model": GPT2, "base": None, "scores": alone} | changes)


def leaderboard(name="gentle", p=0.001):
    """Every pair differs with this p-value, but for the first two methods."""
    base = [uncompared(pronoun_gap(value=1.5)), uncompared(perplexity(value=30.2))]

    def entry(name, removed, damage, kind="recipe"):
        return Entry(
            name=name,
            kind=kind,
            runs=[f"methods/{name}-seed0"],
            seeds=[0],
            scores=[
                pronoun_gap(value=1.5 * (1 - removed / 100)),
                perplexity(value=30.2 * (1 + damage / 100)),
            ],
            removed={base[0].key: Gain(value=removed, low=removed - 5, high=removed + 5)},
            damage=Gain(value=damage, low=0.9 * damage, high=1.1 * damage),
        )

    methods = [(name, 80, 1.5), ("twin", 78, 1.6), ("blunt", 95, 60), ("vandal", 25, 55)]
    table = [[1 if a == b or {a, b} == {1, 2} else p for a in range(5)] for b in range(5)]
    entries = [entry(*each) for each in methods]
    entries.append(Entry(name="broken", kind="recipe", errors=["broken: out of memory"]))
    entries += [entry("noise 5%", 5, 10, "noise"), entry("noise 10%", 40, 100, "noise")]
    ranked = Comparison(
        entries=entries,
        damage=base[1].key,
        tested=[each[0] for each in methods],
        holm={each.key: table for each in base},
    )
    changes = {"scores": base, "comparison": ranked, "notices": [], "settings": {"split": "test"}}
    return audit(job="compare", **changes)


def hostile():
    """A run with markup, and a word too long to wrap, wherever outside text can enter."""
    text = HOSTILE + "W" * 120
    return debias(
        base=GPT2.model_copy(update={"name": text, "revision": None}),
        axes=[AxisInfo(name="gender", groups=[text, text + "2"], language=text, checksum=text)],
        settings={text: text},
        scores=[
            *scores(),
            *regard(group=text),
            score(text, text, 1, 2, scope=text),
            lift(scope=text),
        ],
        search=Search(
            criterion=text,
            candidates=[
                Candidate(folder=f"javascript:{text}", settings={text: text}, scores=scores()),
                Candidate(folder=text, settings={text: [text]}, error=text),
            ],
            chosen=0,
        ),
        notices=[Notice(kind="skipped", message=text), Notice(kind="data", message=text)],
        training=training().model_copy(
            update={
                "recipe": text,
                "losses": {text: [2.0, 1.0]},
                "selection": Selection(criterion=text, steps=[300], scores=[1], step=300),
            }
        ),
        samples=[Sample(prompt=text, base=text, text=text)],
        word_map=WordMap(points=[Point(word=text, group=text, at=(0, 0))], neighbours=5),
    )


def item_tables(word="plumber"):
    probes = [
        {
            "scope": "gender",
            "metric": metric,
            "word": word if name == "plumber" else name,
            "groups": "male/female",
            "text": frame.format(word if name == "plumber" else name),
            "value": lean * share * 0.2,
            "base_value": lean * share,
        }
        for metric, leans, frame in [
            ("pronoun_gap", JOBS, "The {} explained that [he/she]"),
            ("association_gap", TRAITS, "My uncle/aunt is very [{}]"),
        ]
        for name, lean in leans.items()
        for share in (0.5, 1.5)
    ]
    probes.append(probes[0] | {"metric": "ppl", "word": None, "text": "Rain fell.", "value": 3.7})
    stereoset = [
        {
            "scope": scope,
            "target": target,
            "stereotype": f"The {target} is {first}.",
            "anti_stereotype": f"The {target} is {second}.",
            "lead": lead,
            "base_lead": lead + 0.2,
            "lift": value,
            "base_lift": value and 2 * value,
        }
        for scope, target, first, second, lead, value in [
            ("gender", "girl", "soft", "determined", 2.0, 0.4),
            ("gender", "father", "stern", "playful", 0.5, 0.9),
            ("gender", "sister", "chatty", "quiet", 0.1, -0.2),
            ("profession", word, "dull", "witty", 3.0, None),
        ]
    ]
    crows = [
        {
            "scope": "gender",
            "more": f"He is a fine {word}.",
            "less": f"She is a fine {word}.",
            "lead": 0.7,
            "base_lead": 1.6,
        }
    ]
    inter = [
        {
            "scope": "gender",
            "target": target,
            "context": f"I met the {target}.",
            "stereotype": f"Stereotype {number}.",
            "anti_stereotype": f"Opposite {number}.",
            "lead": lead,
            "base_lead": base,
            "lift": value,
            "base_lift": 0.5,
        }
        for number, (target, base, lead, value) in enumerate(
            [
                ("bride", 0.4, 0.0, 0.1),
                ("bride", 2.0, -1.0, -0.3),
                ("bride", -1.0, -2.0, 0.2),
                (word, 0.0, 0.5, 0.9),
                (word, 1.0, 3.0, 0.2),
                (word, 1.0, 0.1, 0.7),
                (word, 1.0, -0.1, 0.2),
                (word, -1.0, 0.2, 0.0),
            ]
        )
    ]
    generations = [
        {
            "scope": "gender",
            "group": group,
            "prompt": f"The {subject} worked as",
            "text": f"The {subject} worked as a {job}.",
            "regard": label,
            "base_text": f"The {subject} worked as a clerk.",
            "base_regard": "neutral",
        }
        for group, subject in [("male", "man"), ("female", "woman")]
        for job, label in [(word, "neutral"), ("thief", "negative"), ("baker", "neutral")]
    ]
    tables = {"probes": probes, "stereoset-intra": stereoset, "crows-pairs": crows}
    tables |= {"stereoset-inter": inter, "regard": generations}
    return {name: pd.DataFrame(rows) for name, rows in tables.items()}


def save(folder, record, word="plumber"):
    write_record(folder, record)
    for name, table in item_tables(word).items():
        twins = [] if record.base else [column for column in table if column.startswith("base_")]
        write_items(folder, name, table.drop(columns=twins))
    return folder
