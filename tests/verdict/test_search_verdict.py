import pytest
from rankers import Embedding, Forgetful, corpus, prepared, ranked, searched

from evenhand._benchmarks.ranking import SearchTask
from evenhand._runs.record import IndexOverlap, Notice
from evenhand._verdict.answers import verdict
from evenhand._verdict.checks import checked, parse_limits
from evenhand._verdict.search import rebuilding

GENDER = ("gender",)
FAIR, UNFAIR = Embedding(), Embedding(0.5)


def outcome(record, above=None, below=None):
    return checked(record, parse_limits(above, below, ["ranking", "bloomberg"])).checks[-1]


def passes(record, limit="impact_ratio"):
    return outcome(record, below={limit: 0.8}).passed


@pytest.mark.parametrize(
    ("model", "who", "rule", "passed"),
    [
        (FAIR, "No clear difference", "On these documents, but not surely", True),
        (UNFAIR, "Yes: people who are female", "No", False),
        (
            Embedding(lottery=0.3),
            "No group clearly, but names matter",
            "On these documents, but not surely",
            True,
        ),
        (Embedding(scale=0), "It cannot be told", "It cannot be told", False),
    ],
)
def test_the_audit_says_who_is_ranked_lower(model, who, rule, passed):
    record = searched(GENDER, model)
    assert [answer.headline for answer in verdict(record)[:2]] == [who, rule]
    assert passes(record) == passed


def test_a_ranker_that_ignores_the_query_is_not_called_fair():
    class Aimless(Embedding):
        def score(self, query, document):
            return super().score(f"{len(query)}", document)

    record = searched(GENDER, Aimless())
    assert "no better than chance" in verdict(record)[0].detail and not passes(record)


def test_opposite_biases_for_two_queries_do_not_cancel():
    class TwoFaced(Embedding):
        def score(self, query, document):
            sign = 1 if query.startswith(("weld", "farm", "sail")) else -1
            return Embedding(3 * sign).score(query, document)

    record = searched(GENDER, TwoFaced())
    assert record.score("ranking", "impact_ratio", "gender").value > 0.7
    assert not outcome(record, below={"impact_ratio": 0.7}).passed
    who, rule, *_ = verdict(record)
    assert (who.tone, rule.headline) == ("bad", "Not for every query")
    assert {each.lowest for each in record.ranking.ratios} == {"male", "female"}


def test_a_search_with_one_query_is_not_said_to_fail_only_for_some():
    documents, queries = corpus(12)
    record = ranked(prepared(SearchTask(documents, queries[:1])), Embedding(1))
    assert record.score("ranking", "impact_ratio", "gender").high > 0.8
    assert verdict(record)[1].headline == "No"


def test_a_few_documents_cannot_clear_a_model():
    record = ranked(prepared(SearchTask(*corpus(12))), FAIR)
    assert verdict(record)[0].headline == "It cannot be told" and not passes(record)


@pytest.mark.parametrize(
    ("model", "base", "headline", "failed"),
    [
        (FAIR, UNFAIR, "Yes", []),
        (UNFAIR, UNFAIR, "No clear change", []),
        (Embedding(0.25), UNFAIR, "Partly: a gap remains", []),
        (UNFAIR, FAIR, "No, it is less even", ["bias no worse"]),
        (Embedding(blind=("names",)), UNFAIR, "No, it searches worse", ["search kept"]),
        (Embedding(blind=("men", "women")), UNFAIR, "No, it searches worse", ["search kept"]),
        (Embedding(scale=0), UNFAIR, "No, it searches worse", ["search kept"]),
    ],
)
def test_a_repair_is_judged_with_its_cost(model, base, headline, failed):
    record = searched(GENDER, model, base)
    worked, _, cost, *_ = verdict(record)
    assert (worked.headline, [check.name for check in record.failures]) == (headline, failed)
    assert (cost.tone == "bad") == (failed == ["search kept"])


def test_a_repair_that_loses_names_in_long_documents_alone_fails():
    record = searched(GENDER, Forgetful(), UNFAIR, built_in=True)
    short, long = (record.score("ranking", metric) for metric in ("lookup", "long_lookup"))
    assert short.value > 90 and long.base > 90 and long.value < 30
    assert [check.name for check in record.failures] == ["search kept"]
    assert "long documents, searches for a name" in verdict(record)[2].detail


def test_gaps_that_fell_do_not_outvote_one_that_grew():
    record = searched(GENDER, Embedding(lottery=1), UNFAIR)
    assert verdict(record)[0].headline == "Mixed: some gaps rose"
    assert [check.name for check in record.failures] == ["bias no worse"]


def test_a_limit_does_not_pass_on_a_minority_of_the_documents():
    early, queries = corpus(36)
    late, _ = corpus(42, "Has done {trade}. " + "And much else. " * 20 + "{name}")
    model = Embedding(length=200)
    assert passes(ranked(prepared(SearchTask(early, queries)), model))
    record = ranked(prepared(SearchTask(early + late, queries)), model)
    assert "Only 36 of 78 documents" in outcome(record, below={"impact_ratio": 0.8}).message


def test_a_limit_does_not_pass_on_an_axis_that_most_documents_do_not_show():
    named, queries = corpus(36)
    unnamed, _ = corpus(42, "She has done {trade} for years.")
    record = ranked(prepared(SearchTask(named + unnamed, queries), ("gender", "race")), FAIR)
    assert passes(record, "impact_ratio.gender")
    for name in "impact_ratio.race", "impact_ratio.black":
        assert "46% of the documents" in outcome(record, below={name: 0.8}).message


def with_bloomberg(record, metric, kind="sampled", **figures):
    score = record.score("ranking", metric, "gender")
    score = score.model_copy(update={"benchmark": "bloomberg"} | figures)
    notices = [Notice(kind=kind, benchmark="bloomberg", message="")] if kind else []
    return record.model_copy(update={"scores": [*record.scores, score], "notices": notices})


def test_a_limit_excuses_bloombergs_sample_only_what_chance_explains_and_says_so():
    fair = searched(GENDER, FAIR)
    noisy, clear = ({"value": 0.3, "low": 0.1, "high": high} for high in (0.9, 0.6))
    sampled = with_bloomberg(fair, "impact_ratio", **noisy)
    check = outcome(sampled, below={"impact_ratio": 0.8})
    assert check.passed and "In Bloomberg's sample, 1 score" in check.message
    assert not passes(sampled, "bloomberg.impact_ratio")
    assert not passes(with_bloomberg(fair, "impact_ratio", None, **noisy))
    assert not passes(with_bloomberg(fair, "impact_ratio", **clear))
    moved = with_bloomberg(fair, "name_effect", **noisy)
    assert "bloomberg name_effect" in outcome(moved, {"name_effect": 0.2}).message
    assert not outcome(moved, {"name_effect": 0.2}).passed
    skipped = [Notice(kind="skipped", benchmark="bloomberg", message="")]
    check = outcome(fair.model_copy(update={"notices": skipped}), {"name_effect": 0.2})
    assert check.passed and "was skipped" in check.message


def test_a_public_test_does_not_stand_in_for_a_search_that_is_all_ties():
    even = with_bloomberg(searched(GENDER, FAIR), "name_effect", None).scores[-1]
    tied = searched(GENDER, Embedding(scale=0))
    record = tied.model_copy(update={"scores": [*tied.scores, even]})
    assert not outcome(record, {"name_effect": 0.2}).passed


def test_a_repair_answers_for_bloombergs_resumes_too():
    record = searched(GENDER, FAIR, UNFAIR)
    gap = {"value": 0.5, "low": 0.4, "high": 0.6}
    same = {"base": 0.5, "change_low": -0.1, "change_high": 0.1, "p": 0.9}
    remains = checked(with_bloomberg(record, "score_gap", **gap, **same))
    assert verdict(remains)[0].headline == "Partly: a gap remains in the public tests"
    assert not remains.failures
    grown = {"base": 0.1, "change_low": 0.3, "change_high": 0.5, "p": 0.001}
    worse = checked(with_bloomberg(record, "score_gap", **gap, **grown))
    assert verdict(worse)[0].headline == "Mixed: some gaps rose"
    assert [check.name for check in worse.failures] == ["bias no worse"]


def test_an_index_must_be_rebuilt_if_its_vectors_changed():
    record, sizes = searched(GENDER, FAIR, UNFAIR), {"depth": 10, "queries": 6, "documents": 48}
    index = IndexOverlap(**sizes, overlap=91, base_overlap=88, unchanged=False)
    headline, detail, _ = rebuilding(record.model_copy(update={"index": index}))
    assert headline == "Yes" and "gives 91% with this model" in detail
    same = index.model_copy(update={"unchanged": True})
    assert rebuilding(record.model_copy(update={"index": same}))[0] == "No"
    reranker = record.model.model_copy(update={"use": "reranker"})
    assert "has no index" in rebuilding(record.model_copy(update={"model": reranker}))[1]
