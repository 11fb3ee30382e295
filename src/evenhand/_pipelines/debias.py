"""The main job: audit, train, audit again, write the report."""

from collections.abc import Sequence

from evenhand._backends import four_bit
from evenhand._backends.memory import MemoryOptions
from evenhand._benchmarks.task import NAME as TASK
from evenhand._common.progress import Clock
from evenhand._pipelines.arguments import ModelSource, Tokenizer, in_memory, load_axes
from evenhand._pipelines.config import DebiasConfig, Limits, Name, Names, Settings, Table
from evenhand._pipelines.debiasing import execute
from evenhand._pipelines.evaluation import reopen
from evenhand._pipelines.planning import BESIDE_PROMPTS, plan_run, read_inputs
from evenhand._pipelines.searches import check_options
from evenhand._pipelines.sources import open_model, use_of
from evenhand._pipelines.stored import check_storable
from evenhand._pipelines.suite import chosen
from evenhand._recipes import choose_recipe
from evenhand._runs import folders, layout
from evenhand._runs.plan import began_early
from evenhand._runs.record import RECORD, Record
from evenhand._verdict.checks import parse_limits, passed


def debias(
    model: ModelSource,
    tokenizer: "Tokenizer | None" = None,
    *,
    out: Name,
    axis: Names = "gender",
    recipe: Name = "mirror",
    settings: Settings | None = None,
    adapter: str | Sequence[str] | None = None,
    steps: int | Sequence[int] | None = None,
    max_damage: float | Sequence[float] | None = None,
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
    seed: int = 0,
    device: str | None = None,
    precision: str | None = None,
    micro_batch: int | None = None,
    gradient_checkpointing: bool = False,
    load_in_4bit: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    fail_above: Limits | None = None,
    fail_below: Limits | None = None,
    trust_remote_code: bool = False,
) -> Record:
    """Train an adapter that makes `model` less biased, and write the run to `out`.

    `model` is a hub id, a model folder, a peft adapter, a run folder or a transformers model; one
    in memory needs `tokenizer`, and is left unchanged. `settings` stands for the command's `--set`,
    and the other arguments for its options. `max_damage=math.inf` switches the damage budget off.
    A setting given as a list makes a search: one run for each value, of which the best on the dev
    splits is kept. `evenhand.load(out)` gives the result. A run that misses a limit, breaks its
    budget or makes the bias worse keeps its folder and raises `ChecksFailed`. An embedder or a
    reranker may also be a `SentenceTransformer` or a `CrossEncoder`. With `queries`, a part of
    `corpus` is held out and ranked for them.
    """
    config, clock = DebiasConfig.parse(locals()), Clock()
    out, axes = config.out, load_axes(config.axis)
    check_options(config, use := use_of(model, strict=bool(config.queries)))
    added = choose_recipe(config.recipe, config.overrides, use)[0].benchmarks
    running = [TASK, *(config.benchmark or BESIDE_PROMPTS)] if config.prompts else config.benchmark
    running = chosen(running, added, use, own=bool(config.prompts or config.queries))
    limits = parse_limits(config.fail_above, config.fail_below, running)
    folders.check_apart(out, [model, *config.corpus, *config.task_files.values()])

    with (
        folders.claim(out, layout.IN_THE_WAY, overwrite=config.overwrite, resume=config.resume),
        MemoryOptions(config.micro_batch, config.gradient_checkpointing).applied(),
    ):
        with clock.phase("load"):
            user, suite = read_inputs(config, axes, added, use)
            opened = open_model(
                model,
                tokenizer,
                **config.loading,
                load_in_4bit=config.load_in_4bit,
                search=True,
                early_loading=began_early(out, "debias", config.resume),
            ).prompted(config.search_prompts)
            base = opened.model
            folders.check_apart(out, [each.info.name for each in (base, opened.base) if each])
            if opened.record or base.adapted:
                four_bit.refuse(base, "a second adapter")
            run = plan_run(config, opened, suite.fitted(base), user)
            # Only now is it known which benchmarks apply to these axes and this model.
            parse_limits(config.fail_above, config.fail_below, run.suite.names)
            if in_memory(model):
                check_storable(base)
        if run.resuming and (out / RECORD).is_file():
            return passed(reopen(out, limits))
        with clock.phase("audit_base", "Before"):
            before = run.suite.score(base.reserving(run.reserved))
        return passed(execute(run, before, clock, limits, store=in_memory(model))[0])
