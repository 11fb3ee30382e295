import re

from pages import drawn, text_of
from rankers import Embedding, searched

from evenhand._cli.printing import print_record, stdout
from evenhand._report import model_card
from evenhand._runs.record import Record

GENDER = ("gender",)


def repaired():
    return searched(GENDER, Embedding(), Embedding(0.5))


def test_the_page_shows_the_rankings_before_and_after(tmp_path):
    text = text_of(tmp_path, Record.model_validate_json(repaired().to_json()))
    screen, rankings = text.split("The rankings, before and after")
    assert "How often each group comes first" in screen and "Must an index be rebuilt?" in screen
    assert not re.search("cosine|perplexity|nat\\b|log-odds", screen)
    before, after = rankings.split("Before")[1].split("After")
    assert re.search(r"Place \d as [\w ]+ \(male\) , place \d as [\w ]+ \(female\)", before)
    assert after.split("“")[0].count("under every name") > 4 > before.count("under every name")


def test_the_users_text_is_only_in_the_page_and_there_in_a_closed_fold(tmp_path):
    record = repaired()
    shown, folded = drawn(tmp_path, record).read_text("utf-8").split('class="panel quoted">', 1)
    assert "Acme" not in shown and "&lt;img src=x" in folded and "<img" not in folded
    with stdout.capture() as printed:
        print_record(record, None, as_json=False)
    card = model_card(record, "merged")
    assert "Acme" not in card + printed.get() and "name_effect" in printed.get()
    assert "model = SentenceTransformer(path)" in card and "| Name effect | gender |" in card
