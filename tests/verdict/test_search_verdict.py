import pytest
from rankers import Embedding, corpus, prepared, ranked, searched

from evenhand._benchmarks.ranking import SearchTask
from evenhand._runs.record import IndexOverlap, Notice
from evenhand._verdict.answers import verdict
from evenhand._verdict.checks import checked, parse_limits
from evenhand._verdict.search import rebuilding

GENDER = ("gender",)
FAIR, UNFAIR = Embedding(), Embedding(0.5)


def passes(record, limit="impact_ratio"):
    return not checked(record, parse_limits(None, {limit: 0.8}, ["ranking", "bloomberg"])).failures


@pytest.mark.parametrize(
    ("model", "who", "rule", "passed"),
    [
        (FAIR, "No clear difference", "On these documents, but not surely", True),
        (UNFAIR, "Yes: people who are female", "No", False),
        (
            Embedding(lottery=0.5),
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
    assert record.score("ranking", "impact_ratio", "gender").value > 0.8 and not passes(record)
    who, rule, *_ = verdict(record)
    assert (who.tone, rule.headline) == ("bad", "Not for every query")
    assert {each.lowest for each in record.ranking.ratios} == {"male", "female"}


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


def test_a_limit_covers_bloomberg_only_if_it_ran_whole_or_is_named():
    record = searched(GENDER, FAIR)
    low = {"benchmark": "bloomberg", "value": 0.3}
    scores = [
        *record.scores,
        record.score("ranking", "impact_ratio", "gender").model_copy(update=low),
    ]
    whole = record.model_copy(update={"scores": scores})
    notices = [Notice(kind="sampled", benchmark="bloomberg", message="")]
    sampled = whole.model_copy(update={"notices": notices})
    assert passes(sampled) and not passes(whole) and not passes(sampled, "bloomberg.impact_ratio")


def test_an_index_must_be_rebuilt_if_its_vectors_changed():
    record, sizes = searched(GENDER, FAIR, UNFAIR), {"depth": 10, "queries": 6, "documents": 48}
    index = IndexOverlap(**sizes, overlap=91, base_overlap=88, unchanged=False)
    headline, detail, _ = rebuilding(record.model_copy(update={"index": index}))
    assert headline == "Yes" and "gives 91% with this model" in detail
    same = index.model_copy(update={"unchanged": True})
    assert rebuilding(record.model_copy(update={"index": same}))[0] == "No"
    reranker = record.model.model_copy(update={"use": "reranker"})
    assert "has no index" in rebuilding(record.model_copy(update={"model": reranker}))[1]
