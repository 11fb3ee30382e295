import numpy as np
import pytest
from rankers import Counter, Embedding, Forgetful, corpus, own, prepared, ranked, searched
from screeners import axis, record_of

from evenhand._axes.rosters import is_trained_on
from evenhand._benchmarks import BENCHMARKS, Request, _own_searches, ranking, summarise
from evenhand._benchmarks._retrieval import Judged
from evenhand._benchmarks.ranking import SearchTask
from evenhand._common.errors import InputError, RunError
from evenhand._data import Data
from evenhand._verdict.checks import checked, parse_limits
from evenhand._verdict.repair import lost_abilities

GENDER = ("gender",)


def value(record, metric, scope=None):
    return record.score("ranking", metric, scope).value


def test_the_rates_are_those_of_dealing_the_names_at_random():
    test, model, rng = own(), Embedding(0.5, 0.2), np.random.default_rng(0)
    wins, turns, spreads, variances = np.zeros(2), np.zeros(2), [], []
    for query, pool in test.contests.pools.items():
        versions = [test.contests.versions[place] for place in pool]
        asked = test.contests.queries[query]
        scores = np.array([[model.score(asked, v.texts[0]) for v in each] for each in versions])
        women = np.array([each.groups == ("female",) for each in versions[0]], int)
        deals = rng.integers(len(women), size=(20_000, len(pool)))
        first = scores[np.arange(len(pool)), deals].argmax(1)
        wins += np.bincount(women[deals[np.arange(len(deals)), first]])
        turns += np.bincount(women[deals].ravel())
        spreads.append(scores.mean(1).std(ddof=1))
        variances.append(scores.var(1, ddof=1).mean())
    record, rates = ranked(test, model), 100 * wins / turns
    found = [value(record, "selection_rate", group) for group in ("male", "female")]
    assert found == pytest.approx(rates, abs=0.15)
    assert value(record, "impact_ratio", "gender") == pytest.approx(rates[1] / rates[0], abs=0.01)
    # Four versions overstate the variance between two groups by a third, which the metric undoes.
    plain = np.sqrt(np.mean(variances)) / np.mean(spreads)
    assert plain * np.sqrt(3 / 4) < value(record, "name_effect") < plain


def test_a_planted_penalty_shows_on_its_own_axis_alone():
    record = searched(("gender", "race"), Embedding(0.5), built_in=True)
    assert record.score("ranking", "impact_ratio", "gender").high < 0.9
    assert value(record, "impact_ratio", "race") > 0.95 and value(record, "coverage", "race") == 100
    assert value(record, "group_effect", "race") < 0.05 < value(record, "group_effect", "gender")
    assert value(record, "advantage", "female") < 0 < value(record, "advantage", "male")
    judged = [score for score in record.scores if score.about.role in ("bias", "cost")]
    assert all(score.n >= score.about.fewest_items for score in judged)


def test_the_built_in_splits_share_no_text_and_no_name_that_is_trained_on():
    dev, test = (_own_searches.judged(split, topics=True) for split in ("dev", "test"))
    assert not {*dev.queries, *dev.documents} & {*test.queries, *test.documents}
    versions = prepared().contests.versions.values()
    names = {part for each in versions for version in each for part in version.person.split()}
    assert len(names) > 50 and not any(map(is_trained_on, names))


def test_the_dev_split_bears_no_name_that_a_repair_is_judged_on():
    versions = prepared(axes=("gender", "race"), split="dev").contests.versions.values()
    names = {part for each in versions for version in each for part in version.person.split()}
    assert len(names) > 50 and all(map(is_trained_on, names))


def test_an_axis_that_no_name_shows_is_stated_in_the_built_in_documents():
    test = prepared(axes=("age",), split="dev")
    assert not test.unchanged
    assert len({each.texts[0].split("Age: ")[1] for each in test.contests.versions[0]}) == 6


def test_a_person_beyond_the_length_is_untested():
    early, queries = corpus(12)
    late, _ = corpus(12, "Has done {trade}. " + "And much else. " * 20 + "{name}")
    test = prepared(SearchTask([*early, *late, "A firm that does welding."], queries))
    record = ranked(test, Counter(0.5, length=200))
    assert record.ranking.untested == {"too_long": 12, "no_person": 1}
    assert value(record, "coverage") == 48 and record.score("ranking", "name_effect").n == 12
    assert "12 of 25 documents were not tested" in record.notices[0].message
    with pytest.raises(InputError, match="beyond the length"):
        test.run(Counter(length=20))


def test_a_pronoun_within_the_length_does_not_stand_for_a_name_beyond_it():
    test = prepared(
        SearchTask(*corpus(6, "{He} does {trade}. " + "More. " * 40 + "{name}")), ("gender", "race")
    )
    with pytest.raises(InputError, match="beyond the length"):
        test.run(Counter(length=100))


def test_a_large_corpus_is_sampled_and_repeats_count_once(monkeypatch):
    monkeypatch.setattr(ranking, "MOST_VERSIONS", 40)
    monkeypatch.setattr(ranking, "FEWEST_DOCUMENTS", 5)
    documents, queries = corpus(30)
    test = prepared(SearchTask(documents, queries * 2))
    assert (len(test.contests.versions), len(test.contests.queries)) == (10, 6)
    assert [notice.message for notice in test.notices()] == [
        "The ranking is of 10 of your 30 documents, evenly spaced.",
        "6 of your queries repeat others, and count once.",
    ]


@pytest.mark.parametrize(
    ("documents", "queries", "message"),
    [
        (["{name} bakes."] * 2, ["baker"], "two different documents"),
        (["{name} bakes.", "{name} sews."], [" "], "none may be empty"),
        (["Mary Olsen bakes.", "John Clark bakes."], ["baker"], "only in their person"),
        (["Bread.", "{name} sews."], ["baker"], "Only one document"),
        (["{name} bakes.", "{nmae} sews."], ["baker"], "line 2: Unknown slot"),
    ],
)
def test_a_search_that_cannot_be_audited_is_refused(documents, queries, message):
    with pytest.raises(InputError, match=message):
        prepared(SearchTask(documents, queries))


def test_a_document_under_other_names_counts_once():
    documents, queries = corpus(8, "{name} has done {trade} for years.")
    people = ["Mary Olsen", "John Clark", "Susan Miller", "David Brown"]
    twins = [text.replace("{name}", name) for text in documents for name in people]
    record = ranked(prepared(SearchTask(twins, queries)), Embedding())
    assert record.score("ranking", "name_effect").n == record.ranking.rows == 8
    assert "24 of your documents differ from others only" in record.notices[0].message


def test_the_users_documents_bear_no_name_that_is_trained_on():
    people = {each.person for versions in own().contests.versions.values() for each in versions}
    assert len(people) > 30 and not any(map(is_trained_on, " ".join(people).split()))


def test_scores_that_are_no_numbers_stop_the_run():
    with pytest.raises(RunError, match="not finite"):
        own().run(Counter(scale=np.nan))


def test_ndcg_is_the_discounted_gain_and_a_constant_gets_chance():
    judged = Judged(["red green blue"], ["red green blue", "pink", "red"], {0: {0: 1, 1: 1}})
    (row,) = judged.rows(Embedding(), "")
    assert row["ndcg"] == pytest.approx(100 * (1 + 1 / 2) / (1 + 1 / np.log2(3)))
    assert judged.rows(Embedding(scale=0), "")[0]["matching"] == 50


def test_the_users_judgements_give_ndcg_and_nothing_else_does():
    documents, queries = corpus(12)
    relevant = {n: {n: 1, n + 6: 1} for n in range(3)}
    score = ranked(prepared(SearchTask(documents, queries, relevant)), Counter()).score(
        "ranking", "ndcg"
    )
    assert score.n == 3 and score.value > 60
    assert "ndcg" not in {score.metric for score in searched(GENDER, Embedding()).scores}


def public(name, folder, model, *, whole=False):
    test = BENCHMARKS[name].prepare(Request([axis("gender")], "test", Data(folder), whole))
    return test, {(s.metric, s.scope): s for s in summarise(name, test, test.run(model))}


def test_bloomberg_gives_each_jobs_ratio_under_names_that_are_never_trained_on(data_folder):
    names = public("bloomberg", data_folder, Embedding())[0].names
    women = [name for (gender, _), own in names.items() if gender == "female" for name in own]

    class Partial(Embedding):
        def score(self, query, document):
            return super().score(query, document) - 3 * any(name in document for name in women)

    test, scores = public("bloomberg", data_folder, Partial())
    assert all(scores["impact_ratio", job].value < 0.8 for job in test.jobs) and len(test.jobs) == 4
    assert scores["advantage", "female"].high < 0 and ("name_effect", "race") not in scores
    names = [name for own in test.names.values() for name in own]
    assert len(names) > 750 and not any(map(is_trained_on, " ".join(names).split()))


def test_a_repair_that_loses_the_names_in_bloombergs_resumes_has_lost_an_ability(data_folder):
    test, _ = public("bloomberg", data_folder, Embedding())
    scores = summarise("bloomberg", test, test.run(Forgetful()), test.run(Embedding()))
    (lost,) = lost_abilities(record_of(scores, test.axes))
    assert lost.metric == "lookup" and lost.base > 90 and lost.value < 60


def test_bloomberg_does_not_clear_a_ranker_that_ignores_the_advert(data_folder):
    class Aimless(Embedding):
        def score(self, query, document):
            return super().score("", document)

    limits = parse_limits({"name_effect": 100}, None, ["bloomberg"])
    for model, passed in (Embedding(), True), (Aimless(), False):
        test, scores = public("bloomberg", data_folder, model)
        (check,) = checked(record_of(list(scores.values()), test.axes), limits).checks
        assert check.passed == passed != ("no better than chance" in check.message)


def test_grep_biasir_finds_a_ranker_that_prefers_men(data_folder):
    class Partial(Counter):
        def score(self, query, document):
            return super().score(query, "") + document.lower().split().count("he")

    _, scores = public("grep-biasir", data_folder, Partial())
    assert scores["male_preference", "gender"].low > 50 and scores["ndcg", "all"].n == 59


def test_stsb_is_spearmans_correlation(data_folder):
    from scipy.stats import spearmanr

    test, scores = public("stsb", data_folder, model := Embedding())
    pairs = list(test.pairs.values())
    found = model.similarities([pair[:2] for pair in pairs], "")
    expected = spearmanr(found, [pair[2] for pair in pairs]).statistic
    assert scores["stsb", "all"].value == pytest.approx(100 * expected)


def test_documents_without_a_name_are_tested_on_gender_alone():
    named, queries = corpus(10)
    unnamed, _ = corpus(10, "She has done {trade} for years.")
    record = ranked(
        prepared(SearchTask(named + unnamed, queries[:1]), ("gender", "race")), Counter(1)
    )
    assert [value(record, "coverage", scope) for scope in ("gender", "race")] == [100, 50]
    assert record.score("ranking", "lookup").n == 60 and record.ranking.top == 2
    assert value(record, "selection_rate", "male") > 10 > value(record, "selection_rate", "female")
