"""The status page in headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

import streamlin as sl
from streamlin.connectors.http import ServerSettings
from streamlin.connectors.http.replica import Replica
from streamlin.connectors.http.server import Server
from streamlin.connectors.stream import SourceStatus
from tests.http.support import events, serving, trained
from tests.support import require

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    require(chromium := shutil.which("chromium"), "chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def visit(browser, url, **options):
    """A page that must raise no error and load nothing from elsewhere."""
    faults, requests = [], []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("console", lambda line: "ERR_" in line.text or faults.append(line.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(str(url))
        yield page
    assert not faults
    assert all(request.startswith(str(url)) for request in requests)


def test_it_shows_a_run_and_its_names_as_text(browser):
    challengers = {"<b>rival</b>": sl.Perceptron()}
    engine = sl.Engine(sl.LogisticRegression(), name="</title>", challengers=challengers)
    for x, y in events(2000, labels=("ham", "<script>")):
        engine.learn_one({MARKUP: x["a"], "b": x["b"]}, y)
    source = SourceStatus(lag={"<i>orders/0": 1234})
    with serving(engine, status=lambda: source) as client, visit(browser, client.base_url) as page:
        expect(page.locator("#verdicts")).to_contain_text("Beats a trivial guess")
        expect(page.locator("#confusion th[scope=row]")).to_have_text(["ham", "<script>"])
        cells = engine.reports()[0].confusion
        ham = engine.model.classes.index("ham")
        expect(page.locator("#confusion td").first).to_have_text(f"{cells[ham, ham]:,.0f}")
        expect(page.locator("#heaviest")).to_contain_text(MARKUP)
        expect(page.locator("#models")).to_contain_text("<b>rival</b> (challenger)")
        expect(page.locator("#stream tr", has_text="<i>orders/0")).to_contain_text("1,234")
        expect(page.locator("#chart path")).to_have_count(4)
        expect(page.locator("body :is(script, img, b, i)")).to_have_count(0)
        whole = page.locator("#chart path.model-0").get_attribute("d")
        page.get_by_label("Latest").check()
        assert page.locator("#chart path.model-0").get_attribute("d") != whole


def test_it_follows_a_run_from_its_start_through_trouble_to_its_end(browser):
    engine, source = sl.Engine(sl.LogisticRegression(optimizer=sl.SGD(1e-4))), [SourceStatus()]
    with browser.new_page() as page:
        verdicts = page.locator("#verdicts")
        with serving(engine, status=lambda: source[0]) as client:
            page.goto(str(client.base_url))
            expect(verdicts).to_contain_text("Warming up")
            for x, y in events(3000) + events(1000, labels=(True, False)):
                engine.learn_one(x, y)
            expect(verdicts).to_contain_text("Worse than a trivial guess")
            engine.count_unread(["bad_json"] * 1000)
            expect(verdicts).to_contain_text("Rejecting")
            source[0] = SourceStatus(connected=False)
            expect(verdicts).to_contain_text("Source unreachable")
        expect(verdicts).to_contain_text("No answer")


def test_it_shows_a_regressor_behind_a_token(browser):
    engine = trained(sl.AutoRegressor(), labels=(0.0, 50.0))
    login = {"http_credentials": {"username": "", "password": "s3cret"}}
    with (
        serving(engine, token="s3cret") as client,
        visit(browser, client.base_url, **login) as page,
    ):
        expect(page.locator("#tiles")).to_contain_text("Recent MAE")
        expect(page.locator("#chart path")).to_have_count(3)
        expect(page.locator("#confusion")).to_be_hidden()


def test_of_many_classes_it_shows_the_most_frequent(browser):
    engine = sl.Engine(sl.SoftmaxRegression())
    for label in [*range(150), *list(range(20, 30)) * 5]:
        engine.learn_one({"kind": f"k{label}"}, label)
    with serving(engine) as client, visit(browser, client.base_url) as page:
        names = [*map(str, range(20, 30)), "rest"]
        expect(page.locator("#confusion th[scope=row]")).to_have_text(names)


def test_it_shows_a_replica(browser, tmp_path):
    sl.save(trained().model, tmp_path / "model")
    replica = Replica(tmp_path / "model")
    with (
        Server(ServerSettings("127.0.0.1:0"), replica) as server,
        visit(browser, server.url) as page,
    ):
        expect(page.locator("#verdicts")).to_contain_text("read-only replica")
        expect(page.locator("#heaviest tr")).to_have_count(2)
