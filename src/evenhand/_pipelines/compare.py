"""Several methods on one model and the same items, in one table and plot."""

import errno
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from evenhand._backends import Model, four_bit, fsdp, memory
from evenhand._backends.interventions import check_trainable
from evenhand._backends.noise import with_noise
from evenhand._benchmarks import BENCHMARKS
from evenhand._common.errors import InputError, RunError
from evenhand._common.files import remove
from evenhand._common.progress import Clock, heading
from evenhand._pipelines.arguments import (
    ModelSource,
    Tokenizer,
    check_one_axis,
    in_memory,
    load_axes,
    portable,
)
from evenhand._pipelines.config import CompareConfig, DebiasConfig, Name, Names, Settings, Table
from evenhand._pipelines.debiasing import execute
from evenhand._pipelines.evaluation import make_record, reopen, save
from evenhand._pipelines.methods import MOST_RUNS, FinishedModel, label_models, recipe_configs
from evenhand._pipelines.planning import Run, UserData, plan_run, read_inputs
from evenhand._pipelines.ranking import Items, MethodResults, Ranking
from evenhand._pipelines.searches import check_options
from evenhand._pipelines.sources import Opened, open_model, open_run_adapter, record_of, use_of
from evenhand._pipelines.stored import check_storable, stored
from evenhand._pipelines.suite import Results, Suite
from evenhand._recipes import choose_recipe
from evenhand._report import warnings
from evenhand._report.leaderboard import BASE
from evenhand._runs import folders, layout
from evenhand._runs.plan import Plan, PlanChanged, began_early, begin, read_plan
from evenhand._runs.record import RECORD, TABLES, Entry, Record

# The damage control climbs these until it does more harm than any method, but takes three at least.
STRENGTHS = (0.025, 0.05, 0.1, 0.2, 0.4, 0.8)
FEWEST_STRENGTHS = 3


def compare(
    model: ModelSource,
    tokenizer: "Tokenizer | None" = None,
    *,
    out: Name,
    recipe: Names | None = None,
    run: Names | None = None,
    seed: int | Sequence[int] = 0,
    settings: Settings | None = None,
    steps: int | None = None,
    control: bool = True,
    axis: Names = "gender",
    prompts: "Table | None" = None,
    system: Name | None = None,
    choices: str | Sequence[str] | None = None,
    label: str | None = None,
    corpus: "Table | Sequence[Table] | None" = None,
    column: str | None = None,
    queries: "Table | None" = None,
    query_column: str | None = None,
    query_prompt: str | None = None,
    document_prompt: str | None = None,
    benchmark: str | Sequence[str] | None = None,
    split: str = "test",
    data: Name | None = None,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    trust_remote_code: bool = False,
) -> Record:
    """Run each `recipe` on `model` with each `seed`, and rank them with each finished `run`.

    A `run` is a run folder of the same model, or a checkpoint or adapter made from it. In
    `settings`, "cda.rate" is for one recipe and "rate" for all that have it. A method that fails
    does not stop the others: see `errors` in the record's `comparison.entries`.
    """
    config, clock = CompareConfig.parse(locals()), Clock()
    check_options(config, use := use_of(model, strict=bool(config.queries)))
    out, recipes = config.out, recipe_configs(config, use)
    fsdp.refuse("compare", "Launch it without FSDP, or make each run with debias.")
    given = [FinishedModel.of(source, config.trust_remote_code) for source in config.run]
    if not 1 <= len(recipes) * len(config.seed) + len(given) <= MOST_RUNS:
        raise InputError(f"Name 1 to {MOST_RUNS} runs to compare, with --recipe and --run.")
    finished = dict(zip(label_models(config.run, [*recipes, BASE]), given, strict=True))
    axes = load_axes(config.axis)
    if not (config.prompts or use):
        check_one_axis(axes, "Without --prompts, methods are compared")
    folders.check_apart(out, [model, *config.run, *config.corpus, *config.task_files.values()])
    homes = [each.out.relative_to(out).as_posix() for runs in recipes.values() for each in runs]
    config = config.replace(
        recipe=tuple(recipes),
        axis=tuple(portable(config.axis or "gender")),
        corpus=tuple(portable(config.corpus)),
        **config.task_files,
    )

    in_the_way = (*layout.IN_THE_WAY, *TABLES, *homes)
    with folders.claim(out, in_the_way, overwrite=config.overwrite, resume=config.resume):
        with clock.phase("load"):
            begun = read_plan(out, "compare") if config.resume else None
            methods = [choose_recipe(runs[0].recipe, {}, use)[0] for runs in recipes.values()]
            also = [name for method in methods for name in method.benchmarks]
            also += [name for each in given for name in each.benchmarks]
            user, suite = read_inputs(config, axes, also, use)
            opened = _open(config, model, tokenizer)
            base, suite = opened.model, suite.fitted(opened.model)
            inputs = {"job": "compare", "model weights": base.info.fingerprint}
            inputs |= {
                "benchmarks": ", ".join(config.benchmark) or "(default)",
                "split": config.split,
            }
            inputs |= {"model prompts": str(base.info.prompts)} if use else {}
            if begun:
                begun.check_same(inputs)
            runs = {
                label: _plan(label, configs, opened, suite, user)
                for label, configs in recipes.items()
            }
            # All read long texts in the same windows, so that every item is paired.
            reserved = [each.check(base, suite) for each in given]
            base = base.reserving(max(reserved + [r.reserved for rs in runs.values() for r in rs]))

        with clock.phase("audit_base", "Base"):
            items = suite.score(base).items
        if not begun:
            begin(out, Plan(inputs=inputs))
        before = Results(stored(base, out) if in_memory(model) else base, items)
        record = make_record(
            suite,
            before,
            None,
            clock,
            notices=user.notices,
            files=user.files,
            job="compare",
            settings=config.recorded,
        )
        ranking = Ranking(record, suite.prepared, items)
        with clock.phase("methods"):
            for label in recipes:
                ranking.add(_run_recipe(label, runs.pop(label), before, out))
            for label, each in finished.items():
                ranking.add(_score_finished(label, each, before, suite, record))
        if config.control and ranking.damage and ranking.plotted and ranking.tested:
            with clock.phase("control"):
                _add_noise(ranking, before.model, suite, config.seed[0])
        record = ranking.record.model_copy(
            update={"comparison": ranking.conclude(), "timings": clock.rounded}
        )
        save(out, record, before, None)
        return record


def _open(config: CompareConfig, model: ModelSource, tokenizer: "Tokenizer | None") -> Opened:
    bases = [record.base for record in map(record_of, config.run) if record and record.base]
    early = began_early(config.out, "compare", config.resume) or any(b.early_loading for b in bases)
    opened = open_model(
        model, tokenizer, **config.loading, search=True, early_loading=early
    ).prompted(config.search_prompts)
    folders.check_apart(config.out, [m.info.name for m in (opened.model, opened.base) if m])
    check_trainable(opened.model)
    four_bit.refuse(opened.model, "compare")
    if in_memory(model):
        check_storable(opened.model)
    return opened


def _plan(
    label: str,
    configs: Sequence[DebiasConfig],
    opened: Opened,
    suite: Suite,
    user: UserData,
) -> list[Run]:
    """A recipe's run for each seed, checked and ready."""
    # Seeds are averaged, so old ones may not keep settings that a new one would lack.
    inherit = all((config.out / layout.PLAN).is_file() for config in configs)
    runs = []
    for config in configs:
        try:
            runs.append(plan_run(config, opened, suite, user, inherit=inherit))
        except PlanChanged as error:
            raise InputError(
                f"{label} {error.change}. Repeat that with --resume, or remove {config.out} to "
                "start this run again and keep the others."
            ) from error
    return runs


def _run_recipe(label: str, runs: list[Run], before: Results, out: Path) -> MethodResults:
    def finish(run: Run) -> tuple[Items, Record]:
        with folders.claim(home := run.config.out, overwrite=True):
            if run.resuming and (home / RECORD).is_file():
                record = reopen(home, ())
                after = run.suite.score(open_run_adapter(before.model, home))
            else:
                record, after = execute(run, before, Clock())
            remove(home / layout.STATE)  # it can be thrice the model's size
        return after.items, record

    results = MethodResults(Entry(name=label, kind="recipe"))
    for run in runs:
        title = label if len(runs) == 1 else f"{label}, seed {run.config.seed}"
        if _attempt(results, title, before.items, partial(finish, run)):
            results.entry.runs.append(run.config.out.relative_to(out).as_posix())
            results.entry.seeds.append(run.config.seed)
    return results


def _score_finished(
    label: str, model: FinishedModel, before: Results, suite: Suite, comparison: Record
) -> MethodResults:
    record = model.record
    results = MethodResults(Entry(name=label, kind="run" if record else "checkpoint"))
    if record:
        results.entry.runs.append(str(Path(model.source).expanduser().resolve()))
        results.entry.seeds.append(record.settings["seed"])
    else:
        results.entry.warnings.append("What it was trained on, and from which model, is unknown.")
    own = "corpus" if before.model.info.use else "prompts"
    if record and record.settings.get(own) and not _same_split(record, comparison):
        results.entry.warnings.append(
            f"It was made from {'other documents' if own == 'corpus' else 'other prompts'} or "
            "axes, so it may have been trained on rows that are held out here."
        )
    base, items = before.model, before.items
    _attempt(results, label, items, lambda: (suite.score(model.open(base)).items, record))
    return results


def _same_split(run: Record, comparison: Record) -> bool:
    """Whether the run held out every prompt or document that the comparison tests."""

    def split(record: Record) -> object:
        files = [record.settings.get(name) for name in ("prompts", "system")]
        files += record.settings["corpus"] if record.settings.get("queries") else []
        return [record.data.get(file or "") for file in files], record.axes

    held_out = comparison.settings.get("prompts") or comparison.settings.get("queries")
    return not held_out or split(run) == split(comparison)


def _attempt(
    results: MethodResults, title: str, base: Items, work: Callable[[], tuple[Items, Record | None]]
) -> bool:
    """Add what `work` gives to `results`, or else its error. Say whether it succeeded."""
    memory.release()
    try:
        with heading(title):
            items, record = work()
        _check_paired(items, base)
    except Exception as error:  # another package's recipe can fail in any way
        if _disk_is_full(error):
            raise  # it would fail every other method too
        ours = isinstance(error, InputError | RunError)
        results.entry.errors.append(f"{title}: {error if ours else repr(error)}")
        return False
    results.items.append(items)
    if record:
        results.records.append(record)
        known = results.entry.warnings
        skipped = {notice.message for notice in record.notices if notice.kind == "skipped"}
        known += [check.message for check in record.failures if check.message not in known]
        known += [each for each in warnings(record) if each not in {*known, *skipped}]
    return True


def _check_paired(items: Items, base: Items) -> None:
    """The tests pair rows by their place, and another package's can be any that it likes."""
    for name in items.keys() - BENCHMARKS.own.keys():
        if items[name]["id"].tolist() != base[name]["id"].tolist():
            raise RunError(
                f"{name} gave other items than for the base model. It must name the same ones "
                "for every model."
            )


def _disk_is_full(error: Exception) -> bool:
    # safetensors and tokenizers give the system's error only as text.
    full = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
    return isinstance(error, OSError) and any(
        error.errno == code or f"os error {code})" in str(error) for code in full
    )


def _add_noise(ranking: Ranking, base: Model, suite: Suite, seed: int) -> None:
    assert ranking.damage is not None
    worst = max(entry.damage.value for entry in ranking.entries if entry.damage)
    suite = suite.only({score.benchmark for score in (ranking.damage, *ranking.plotted)})
    for count, strength in enumerate(STRENGTHS, 1):
        name = f"noise {strength:.1%}"
        memory.release()
        with heading(name.capitalize()), suppress(RunError):
            items = suite.score(with_noise(base, strength, seed)).items
            entry = ranking.add(
                MethodResults(Entry(name=name, kind="noise", seeds=[seed]), [items])
            )
            if count >= FEWEST_STRENGTHS and entry.damage and entry.damage.value > worst:
                break
