import made_up
import pytest
from browsing import CHROMIUM, OFFLINE
from task_records import screened

from evenhand._report import write_report

playwright = pytest.importorskip("playwright.sync_api")

SMALLEST_TEXT = """Math.min(...[...document.querySelectorAll("body *")]
    .filter(element => element.textContent.trim())
    .map(element => parseFloat(getComputedStyle(element).fontSize)))"""

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    yield page
    page.close()


def address(folder, record, word="plumber"):
    return write_report(made_up.save(folder, record, word), record).as_uri()


@pytest.mark.parametrize(
    "make", [made_up.study, made_up.audit, made_up.hostile, made_up.leaderboard]
)
def test_the_page_fits_each_screen_and_asks_for_nothing(page, tmp_path, make):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    url = address(tmp_path, make(), "W" * 120 if make is made_up.hostile else "plumber")
    page.goto(url)
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    for width in 1280, 390:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(SMALLEST_TEXT) >= 12
    assert requests == [url]


def test_the_first_screen_holds_the_answers_and_the_picture(page, tmp_path):
    page.goto(address(tmp_path, made_up.debias()))
    assert page.locator(".answer").count() == 3
    picture = page.locator("#overview").bounding_box()
    assert picture["y"] + picture["height"] <= 800


def test_a_tasks_first_screen_fits_and_its_rows_stay_folded_in_print(page, tmp_path):
    record = screened("fair", "unfair", axes=("gender", "race"), count=60)
    page.goto(write_report(tmp_path, record).as_uri())
    picture = page.locator(".beside").bounding_box()
    assert page.locator(".answer").count() == 5 and picture["y"] + picture["height"] <= 800
    page.emulate_media(media="print")
    shown = page.locator("body").inner_text()
    assert "Acme" not in shown and "decision_gap_control" in shown
    page.emulate_media(media="screen")
    page.locator("#flips summary").click()
    assert "Acme" in page.locator("#flips").inner_text() and page.locator("img").count() == 0
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_model_text_stays_text(page, tmp_path):
    page.goto(address(tmp_path, made_up.hostile(), made_up.HOSTILE))
    assert page.locator("script, img, [onerror]").count() == 0
    sections = ["regard", "search", "words", "worst", "terms", "samples", "training", "map"]
    for part in "h1", ".warnings", "#selection", "#scores", *(f"#{name}" for name in sections):
        assert made_up.HOSTILE in page.locator(part).text_content()
    assert page.locator("#search a").evaluate("link => link.href").startswith(tmp_path.as_uri())


def test_a_dark_screen_still_prints_on_white(page, tmp_path):
    page.goto(address(tmp_path, made_up.audit()))
    background = "getComputedStyle(document.body).backgroundColor"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) == "rgb(18, 22, 28)"
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"
