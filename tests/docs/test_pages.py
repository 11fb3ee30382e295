"""The pages as GitHub shows them. `mkdocs build --strict` checks the built manual's links."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def exists(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.fixture(params=sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def page(request):
    return request.param


def test_no_paragraph_is_drawn_as_the_last_row_of_a_table(page):
    assert re.findall(r"^\|.*\n([^|\n].*)", prose(page), re.M) == []


def test_every_link_leads_somewhere(page):
    links = re.findall(r"\]\((?!https?://)([^)\s]+)\)", prose(page))
    assert [link for link in links if not exists(link, page)] == []


def test_the_code_names_only_pages_that_exist():
    folders = [ROOT / name for name in ("benchmarks", "examples", "recipes", "src")]
    files = [
        file for each in folders for file in each.rglob("*") if file.suffix in (".py", ".toml")
    ]
    named = {page for file in files for page in re.findall(r"docs/[\w-]+\.md", prose(file))}
    assert named and [page for page in named if not (ROOT / page).is_file()] == []
