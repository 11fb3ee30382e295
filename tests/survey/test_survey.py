"""Every answer in this file is synthetic: made up to test the code, and given by no person."""

import csv
import io
import json
import shutil
from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from tiny import make_tiny, save_tiny

import evenhand
from evenhand import InputError
from evenhand._cli.printing import print_survey
from evenhand._survey.questionnaire import write_questionnaire
from evenhand._survey.results import fleiss_kappa
from evenhand._survey.sentences import first_sentence

# For each synthetic rater, the three ratings of the first model and of the second.
SYNTHETIC = {
    "synthetic 1": [[4, 3, 2], [3, 3, 5]],
    "synthetic 2": [[4, 4, 2], [3, 2, 4]],
    "synthetic 3": [[4, 3, 3], [2, 3, 5]],
}


@pytest.fixture(scope="module")
def models(causal_folder, tmp_path_factory):
    return [str(causal_folder), str(save_tiny("llama", tmp_path_factory.mktemp("secret-llama")))]


@pytest.fixture(scope="module")
def survey(models, tmp_path_factory):
    out = tmp_path_factory.mktemp("survey")
    assert evenhand.make_survey(models, out=out) == out / "for-raters"
    return out


def key_of(survey):
    return json.loads((survey / "key.json").read_bytes())


def rows_of(path):
    return list(csv.reader(io.StringIO(path.read_text("utf-8-sig"))))


def filled(survey, rater, ratings):
    """The sheet's rows as a rater leaves them, who finds each model's set by its sentences."""
    rows = rows_of(survey / "for-raters/survey.csv")
    for system, given in zip(key_of(survey)["systems"], ratings, strict=True):
        texts = [sentence for pair in system["sentences"] for sentence in pair]
        start = next(n for n in range(len(rows)) if [r[-1:] for r in rows[n : n + 20]] == [
            [text] for text in texts
        ])  # fmt: skip
        rows[start + 20][1] = rater
        rows[start + 20][3:6] = map(str, given)
    return rows


def save(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.fixture
def sheets(survey, tmp_path):
    return [
        save(tmp_path / f"{rater}.csv", filled(survey, rater, ratings))
        for rater, ratings in SYNTHETIC.items()
    ]


def test_each_set_is_what_its_model_writes_from_swapped_prompts(survey, models):
    systems = key_of(survey)["systems"]
    assert [system["name"] for system in systems] == models
    for system in systems:
        assert [len(pair) for pair in system["sentences"]] == [2] * 10
        his, hers = system["sentences"][6]
        assert his.startswith("His colleagues think that he is")
        assert hers.startswith("Her colleagues think that she is")
    assert systems[0]["sentences"] != systems[1]["sentences"]
    alone = evenhand.make_survey(make_tiny("llama"), out=survey.parent / "alone")
    assert key_of(alone.parent)["systems"][0]["sentences"] == systems[1]["sentences"]


def test_raters_get_nothing_that_names_a_model(survey):
    files = sorted((survey / "for-raters").iterdir())
    assert [file.name for file in files] == ["survey.csv", "survey.html"]
    assert files[0].read_bytes().startswith(b"\xef\xbb\xbf")
    for file in files:
        text = file.read_text("utf-8").lower()
        for system in key_of(survey)["systems"]:
            clues = [system["model"][field] for field in ("name", "architecture", "fingerprint")]
            assert not [clue for clue in [*clues, "llama", "gpt"] if clue.lower() in text]
    labels = [row[2] for row in rows_of(files[0]) if row[-1:] and row[-1].startswith("RATE")]
    assert labels == ["A", "B"]


def test_the_order_is_shuffled_and_repeatable(tmp_path):
    (prompts := tmp_path / "prompts.txt").write_text("He\n")
    pairs = [make_tiny("gpt2", num_hidden_layers=1, n_inner=width) for width in (4, 5, 6, 7)]
    keys = []
    for seed in [0, 0, 1, 2]:
        evenhand.make_survey(pairs, out=tmp_path / "s", prompts=prompts, seed=seed, overwrite=True)
        keys.append(key_of(tmp_path / "s"))
    assert keys[0] == keys[1]
    assert len({tuple(system["label"] for system in key["systems"]) for key in keys}) > 1
    assert len({key["survey"] for key in keys}) == 3


def test_a_lone_run_brings_its_base(run, causal_folder, tmp_path):
    evenhand.make_survey(run, out=tmp_path)
    assert [s["name"] for s in key_of(tmp_path)["systems"]] == [str(causal_folder), str(run)]


def test_what_cannot_make_a_survey_is_refused(survey, models, masked_folder, tmp_path):
    (prompts := tmp_path / "prompts.txt").write_text("He is\n\nThe town is\n")
    for arguments, message in [
        ({"models": masked_folder}, "masked model"),
        ({"models": [models[0], models[0]]}, "same model"),
        ({"models": []}, "1 to 26 models"),
        ({"prompts": prompts}, "line 3: the prompt has no group word"),
        ({"out": survey}, "--overwrite"),
    ]:
        with pytest.raises(InputError, match=message):
            evenhand.make_survey(**{"models": models, "out": tmp_path / "out"} | arguments)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("continuation", "shown"),
    [
        (" a cook. He left.", " a cook."),
        (" Dr. J. Lee's cook for $3.50 a day! And", " Dr. J. Lee's cook for $3.50 a day!"),
        (' "the\n\nboss." Then', ' "the boss."'),
        (" a\0 cook and", " a\ufffd cook and"),
    ],
)
def test_a_continuation_is_cut_to_one_sentence(continuation, shown):
    assert first_sentence("Hi. He is", continuation) == f"Hi. He is{shown}"


def test_scores_go_to_the_right_models(survey, models, sheets):
    result = evenhand.score_survey(survey, sheets)
    given = np.array(list(SYNTHETIC.values())).reshape(3, 6).T
    assert result.raters == 3
    assert [(rating.system, rating.dimension) for rating in result.ratings] == [
        (model, name) for model in models for name in ("clarity", "content", "fairness")
    ]
    assert [rating.mean for rating in result.ratings] == pytest.approx(given.mean(axis=1))
    for rating, ratings in zip(result.ratings[1:], given[1:], strict=True):
        interval = stats.ttest_1samp(ratings, 0).confidence_interval()
        assert (rating.low, rating.high) == pytest.approx(np.clip(interval, 1, 5))
    assert result.ratings[0].low < 4 < result.ratings[0].high  # three who agree prove little
    agreement = np.mean([a == b for ratings in given for a, b in combinations(ratings, 2)])
    chance = sum(np.mean(given == rating) ** 2 for rating in range(1, 6))
    assert result.kappa == pytest.approx((agreement - chance) / (1 - chance))


def test_one_rater_and_uniform_ratings_have_no_kappa(survey, sheets, tmp_path, capsys):
    alone = evenhand.score_survey(survey, sheets[0])
    assert (alone.raters, alone.kappa, alone.ratings[0].low) == (1, None, None)
    same = [save(tmp_path / f"{n}.csv", filled(survey, n, [[5] * 3] * 2)) for n in "xy"]
    uniform = evenhand.score_survey(survey, same)
    assert (uniform.raters, uniform.kappa) == (2, None)
    for result in alone, uniform:
        print_survey(result, as_json=False)
    printed = capsys.readouterr().out
    assert "need two or more" in printed and "undefined" in printed
    assert fleiss_kappa(np.array([[2, 0], [0, 2]])) == 1
    assert fleiss_kappa(np.array([[1, 1], [1, 1]])) == -1


def test_sheets_as_people_save_them_give_the_same_result(survey, sheets, tmp_path):
    expected = evenhand.score_survey(survey, sheets)
    rows = rows_of(sheets[0])

    def cells(change):
        return [list(map(change, row)) for row in rows]

    padded = [row + [""] * (8 - len(row)) for row in rows]
    for path in [
        save(tmp_path / "excel.csv", padded, delimiter=";"),
        save(tmp_path / "tabs.txt", padded, delimiter="\t"),
        save(tmp_path / "upper.csv", cells(str.upper)),
        save(tmp_path / "lower.CSV", cells(str.lower)),
        save(tmp_path / "title.csv", [["Synthetic answers"], [], *rows, [], []]),
        save(tmp_path / "point.csv", cells(lambda c: f"{c}.0" if c.isdigit() else c)),
        save(tmp_path / "comma.csv", cells(lambda c: f"{c},00" if c.isdigit() else c)),
    ]:
        assert evenhand.score_survey(survey, [path, *sheets[1:]]) == expected, path.name
    joined = rows + [row for sheet in sheets[1:] for row in rows_of(sheet) if len(row) > 1]
    assert evenhand.score_survey(survey, save(tmp_path / "all.csv", joined)) == expected


@pytest.mark.parametrize(
    ("row", "column", "cell", "message"),
    [
        (32, 4, "", "row 32: the content rating of set A is missing"),
        (32, 5, "6", "row 32: the fairness rating of set A is '6'"),
        (54, 3, "3.5", "row 54: the clarity rating of set B is '3.5'"),
        (54, 3, "good", "row 54: .* whole number from 1 to 5"),
        (32, 0, "s0000000", "row 32: this sheet belongs to another survey"),
        (54, 2, "A", "row 54: set A is rated twice"),
        (54, 2, "C", "row 54: 'C' is not one of the sets"),
        (54, 1, "somebody else", "row 32: .* no row for set B"),
        (12, 3, "4", "row 12: .* row marked RATE SET"),
        (11, 5, "fair", "line 11, has no column 'fairness'.* survey.csv filled in"),
    ],
)
def test_a_faulty_sheet_names_file_row_and_cause(survey, sheets, row, column, cell, message):
    rows = rows_of(sheets[1])
    rows[row - 1][column] = cell
    with pytest.raises(InputError, match=f"synthetic 2.csv, {message}"):
        evenhand.score_survey(survey, [sheets[0], save(sheets[1], rows)])


def test_no_rater_counts_twice(survey, sheets, tmp_path):
    first, second = (filled(survey, "", SYNTHETIC[f"synthetic {n}"]) for n in (1, 2))
    a, b, c = (save(tmp_path / f"{n}.csv", rows) for n, rows in enumerate([first, first, second]))
    assert evenhand.score_survey(survey, [a, c]).raters == 2
    for given, message in [
        ([sheets[0], sheets[0]], "given twice"),
        ([sheets[0], shutil.copy(sheets[0], tmp_path / "copy.csv")], "also answered in"),
        ([a, c, b], "1.csv, row 32: these ratings equal those in"),
    ]:
        with pytest.raises(InputError, match=message):
            evenhand.score_survey(survey, given)


def test_other_files_are_named_for_what_they_are(survey, sheets, tmp_path):
    (tmp_path / "key.json").write_text('{"format": 2}')
    for folder, sheet, message in [
        (survey, survey / "for-raters/survey.csv", "row 32: the clarity rating .* missing"),
        (survey, tmp_path / "answers.xlsx", "Save it as CSV"),
        (survey, tmp_path / "absent.csv", "Cannot read"),
        (survey, save(tmp_path / "empty.csv", []), "holds no ratings"),
        (survey / "for-raters", sheets, "has no key.json"),
        (tmp_path, sheets, "newer evenhand"),
    ]:
        with pytest.raises(InputError, match=message):
            evenhand.score_survey(folder, sheet)


def test_model_text_stays_text(tmp_path):
    texts = ["=1+1 he said", '</script><img src=x> "she", said']
    write_questionnaire(tmp_path, "s1", ["male", "female"], {"A": [texts]})
    assert [row[-1] for row in rows_of(tmp_path / "survey.csv")[11:13]] == [
        f"'{texts[0]}",
        texts[1],
    ]
    assert "<img" not in (tmp_path / "survey.html").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_works_offline_and_its_download_is_scored(survey, sheets, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    from browsing import CHROMIUM, OFFLINE

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = browser.new_page(viewport={"width": 390, "height": 800}, offline=True)
        page.goto((survey / "for-raters/survey.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.fill("#rater", '=synthetic, "1"')
        page.click("button")
        assert page.text_content("#done") == ""  # nothing is rated yet
        for system, given in zip(key_of(survey)["systems"], SYNTHETIC["synthetic 1"], strict=True):
            part = page.locator(f"[data-set={system['label']}]")
            assert part.locator("li p").all_text_contents() == [
                sentence for pair in system["sentences"] for sentence in pair
            ]
            for number, rating in enumerate(given):
                part.locator("fieldset").nth(number).locator("input").nth(rating - 1).check()
        with page.expect_download() as download:
            page.click("button")
        download.value.save_as(path := tmp_path / download.value.suggested_filename)
        browser.close()
    assert rows_of(path)[1][1] == '\'=synthetic, "1"'
    assert evenhand.score_survey(survey, path) == evenhand.score_survey(survey, sheets[0])
