import shutil

import numpy as np
import pytest

import harness
from harness.files import write_jsonl
from harness.reporting.picture import OUTLINE, strip
from perf.analysis import scored, write_questions

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a page offline. A script error or a request for anything else fails the test."""
    faults = []
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 800})

    def open_page(path):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        page.goto(path.resolve().as_uri())
        return page

    yield open_page
    context.close()
    assert not faults


def names(page):
    return page.locator("#leaderboard .name b").all_text_contents()


def counted(page, outcome):
    return int(page.get_by_role("button", name=outcome).locator("small").inner_text().replace(",", ""))


def test_the_page_in_a_browser(workspace, visit):
    data, hostile = workspace / "questions", "</script><img src=x onerror=alert(1)>"
    write_questions(data, 400, recordings=40)
    best, worse = np.random.default_rng(0).random((2, 400)) < [[0.8], [0.5]]
    run = scored(data, "a_b & 50%", best)
    scored(data, "x|y", worse)
    write_jsonl(workspace / "own.jsonl", ({"id": i, "prediction": hostile} for i in range(400)))
    harness.score("own.jsonl", "egotaskqa", "indirect", name="<script>", data=data)
    page = visit(harness.report())

    assert names(page) == ["a_b & 50%", "x|y", "<script>"]
    assert page.locator("#leaderboard .place-1").first.inner_text() == f"{run.metrics['accuracy']:.2f}"
    assert page.locator("#published .tag").first.inner_text() == "cited"
    assert page.locator("#leaderboard .bar").count() == 3
    page.locator("#leaderboard").get_by_role("button", name="Accuracy").click()
    assert names(page) == ["<script>", "x|y", "a_b & 50%"]
    assert page.locator("#wins .win").count() == 3
    assert page.locator("#types tbody tr").first.locator("td").count() == 1 + len(run.slices)

    assert (counted(page, "Fixed"), counted(page, "Broke")) == ((best & ~worse).sum(), (~best & worse).sum())
    page.select_option("[name=tag]", label="counterfactual")
    assert counted(page, "All") == run.slices.loc["counterfactual", "n"]
    page.get_by_role("button", name="Broke").click()
    assert set(page.locator("#samples dd.wrong").all_text_contents()) == {"no"}
    page.select_option("[name=against]", label="<script>")
    page.get_by_role("button", name="Fixed").click()
    assert set(page.locator("#samples dd.wrong").all_text_contents()) == {hostile}
    page.get_by_role("button", name="Next").click()
    assert "13\N{EN DASH}24 of" in page.locator(".pager").inner_text()
    page.get_by_role("searchbox").fill("no such words")
    assert counted(page, "All") == page.locator("img").count() == 0

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="indirect/test · published figures").click()
    assert names(page)[0] == "MFAS"
    assert page.locator("#types tbody .name").first.inner_text().split() == ["MFAS", "cited"]


def test_every_published_board_opens(workspace, visit):
    page = visit(harness.report())
    for tab in page.locator("#benchmarks button").all_text_contents():
        page.get_by_role("button", name=tab, exact=True).click()
        assert names(page)
        assert len(set(names(page))) == len(names(page))
    page.get_by_role("button", name="Ego4D PNR").click()
    page.get_by_role("button", name="val ·").click()
    assert names(page) == ["EgoT2-s (3 tasks)", "Always 7/16 of the window", "I3D ResNet-50"]


@pytest.mark.slow
def test_frames_are_embedded_only_when_asked(workspace, tiny_data, visit):
    data = tiny_data("egotaskqa")
    for model in ("mfas", "bert"):
        harness.train(model, "indirect", data=data, settings={"epochs": 2})
        harness.run(model, "indirect", data=data)
    assert "data:image/" not in harness.report().read_text()
    page = visit(harness.report(frames=True, samples=3))
    images = page.locator("#samples img").all()
    heights = [image.evaluate("image => image.decode().then(() => image.naturalHeight)") for image in images]
    assert heights == [2 * 112 + 3] * 3
    assert page.locator("#curves polyline").count() == 4


@pytest.mark.slow
def test_twenty_large_runs_draw_only_a_page_of_samples(workspace, visit):
    write_questions(workspace / "questions", 10_000, recordings=300)
    for seed in range(20):
        scored(workspace / "questions", f"model{seed}", np.random.default_rng(seed).random(10_000) < 0.3 + seed / 100)
    path = harness.report()
    page = visit(path)
    assert (len(names(page)), counted(page, "All"), page.locator("#samples li").count()) == (20, 10_000, 12)
    assert path.stat().st_size < 5e6


def test_the_strip_dims_what_was_left_out():
    selection = np.zeros((2, 2, 2), bool)
    selection[1, 0, 1] = True
    picture = strip(np.full((2, 8, 8, 3), 200, np.uint8), selection, height=20)
    assert picture.size == (43, 43)
    assert [picture.getpixel(at)[0] for at in ((5, 5), (15, 28), (28, 28), (38, 28), (38, 38))] == [
        200,
        50,
        50,
        200,
        50,
    ]
    assert picture.getpixel((33, 28)) == OUTLINE
