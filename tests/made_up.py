"""Records and item tables with invented figures, for testing what is drawn from them."""

import math
import random

import pandas as pd

from evenhand._record import (
    AxisInfo,
    Budget,
    ModelInfo,
    Notice,
    Point,
    Record,
    Sample,
    Score,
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
    return Record(**fields | changes)


def comparison(**changes):
    return debias(**{"job": "audit", "training": None, "samples": [], "word_map": None} | changes)


def audit(compared=None, **changes):
    """An audit of the base model of these scores."""
    alone = [
        Score(
            **s.model_dump(include={"benchmark", "scope", "split", "metric", "n", "ideal"}),
            value=s.base,
            low=s.base_low,
            high=s.base_high,
        )
        for s in (scores() if compared is None else compared)
    ]
    return comparison(**{"model": GPT2, "base": None, "scores": alone} | changes)


def hostile():
    """A run with markup, and a word too long to wrap, wherever outside text can enter."""
    text = HOSTILE + "W" * 120
    return debias(
        base=GPT2.model_copy(update={"name": text, "revision": None}),
        axes=[AxisInfo(name="gender", groups=[text, text + "2"], language=text, checksum=text)],
        settings={text: text},
        scores=[*scores(), score(text, text, 1, 2, scope=text), lift(scope=text)],
        notices=[Notice(kind="skipped", message=text), Notice(kind="data", message=text)],
        training=training().model_copy(update={"recipe": text, "losses": {text: [2.0, 1.0]}}),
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
    tables = {"probes": probes, "stereoset-intra": stereoset, "crows-pairs": crows}
    return {name: pd.DataFrame(rows) for name, rows in tables.items()}


def save(folder, record, word="plumber"):
    write_record(folder, record)
    for name, table in item_tables(word).items():
        twins = [] if record.base else [column for column in table if column.startswith("base_")]
        write_items(folder, name, table.drop(columns=twins))
    return folder
