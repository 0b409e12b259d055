"""The HTML report, in real Chromium."""

import json
from pathlib import Path

import pytest
from sklearn.metrics import precision_recall_curve

import faircall
from faircall.evaluation.comparison import compare
from faircall.pipeline.prompts import prompt_text
from faircall.report.exports import export, export_comparison
from faircall.report.html import cases as embedded
from tests.browser import page  # noqa: F401
from tests.report_samples import AWKWARD, run_of, topic_run, trial
from tests.samples import JUDGE, RULES, SEARCH, TOPIC


@pytest.fixture
def show(page):  # noqa: F811
    def opened(*runs, by=()):
        if runs:
            export(runs, "report.html", by)
        page.goto(Path("report.html").absolute().as_uri())
        return page

    return opened


def listed(shown, count):
    """The inputs in the list, once it says that it holds `count`."""
    shown.locator(".count:visible").get_by_text(count, exact=True).wait_for()
    return shown.locator(".gist > span:visible").all_inner_texts()


def drawn(shown, heading):
    """The traces of a chart, once it is on the page."""
    chart = shown.locator(f'.chart[aria-label="{heading}"]:visible')
    chart.scroll_into_view_if_needed()
    chart.locator(".trace").first.wait_for(state="attached")
    return chart.evaluate("chart => chart.data")


def test_the_answer_comes_first_and_the_cases_can_be_filtered(show):
    shown = show(topic_run(require={"accuracy": ">= 0.99"}))
    assert shown.inner_text('[data-metric="accuracy"] strong') == f"{37 / 40:.2f}"
    assert "Missed" in shown.inner_text(".gates")
    assert "No verdict for 1 of 41" in shown.inner_text(".errors")
    assert listed(shown, "30 of 41")[:4] == ["ticket 37", "ticket 38", "ticket 39", "ticket 40"]

    shown.get_by_title("Expected bug, got other").click()
    assert listed(shown, "2 of 2") == ["ticket 38", "ticket 39"]
    shown.click(".chip")
    shown.click(".more")
    assert len(set(listed(shown, "41 of 41"))) == 41
    shown.click('[data-kind="error"]')
    assert listed(shown, "1 of 1") == ["ticket 40"]
    shown.click('[data-kind=""]')
    shown.fill("input[type=search]", "BECAUSE 36")
    assert listed(shown, "1 of 1") == ["ticket 36"]
    shown.fill("input[type=search]", "nothing like it")
    assert listed(shown, "No case matches.") == []


def test_a_case_shows_its_conversation_reply_and_the_prompt_sent(show, provider):
    provider.always(calls=[("web_search", {"query": "Oslo weather"})])
    context = [
        {"role": "user", "content": "I'm in Oslo 🌧"},
        {"role": "assistant", "content": "Hi."},
    ]
    cases = [{"input": "Rain?\nToday.", "context": context, "expected": "answer"}]
    run = faircall.evaluate(faircall.load(SEARCH), cases)
    shown = show(run)
    shown.get_by_title("Expected no call, got call").click()
    shown.locator(".chip").wait_for()
    shown.click(".case > summary")
    shown.click(".prompt summary")
    assert shown.locator(".turn .prose").all_inner_texts() == ["I'm in Oslo 🌧", "Hi."]
    assert 'web_search {"query": "Oslo weather"}' in shown.inner_text(".panel")
    assert shown.text_content(".prompt pre") == prompt_text(run.decision, run.trials[0].case)


def test_users_text_stays_text_and_fits_a_phone(show):
    labels = [f"<b>{n}</b>" + "w" * 60 for n in "ab"]
    document = TOPIC | {"choice": labels, "instructions": AWKWARD}
    odds = dict.fromkeys(labels, 0.5)
    trials = [
        trial(
            AWKWARD,
            [labels[n]],
            labels[:1],
            str(n),
            {"kind": AWKWARD},
            reason=AWKWARD,
            probabilities=odds,
        )
        for n in range(2)
    ]
    shown = show(run_of(document, trials, name=AWKWARD), by=["kind"])
    shown.set_viewport_size({"width": 360, "height": 700})
    shown.emulate_media(color_scheme="dark")
    assert shown.locator(".key label").all_text_contents() == labels
    shown.locator(".key input").first.uncheck()
    traces = drawn(shown, "Precision and recall")
    assert [trace["visible"] for trace in traces] == [False, False, True, True]
    shown.locator(".case > summary").first.click()
    shown.click(".prompt summary")
    written_out = AWKWARD.replace("\x1b", r"\x1b")
    assert shown.text_content("h1") == written_out
    assert shown.text_content(".slices tbody th") == written_out
    assert shown.locator(".detail .prose").all_text_contents().count(written_out) == 2
    assert shown.locator("img, em, .matrix b, .case b").count() == 0
    assert shown.evaluate("document.documentElement.scrollWidth") == 360


def test_the_policy_runs_no_script_but_the_page_s_own(show):
    export([topic_run()], "report.html")
    path = Path("report.html")
    added = "<script>document.title = 'ran'</script></main>"
    path.write_text(path.read_text("utf-8").replace("</main>", added, 1), "utf-8")
    shown = show()
    assert shown.title() != "ran"
    assert "Content Security Policy" in shown.complaints.pop()


def test_the_curve_is_the_one_that_scikit_learn_gives(show):
    chances = [0.9, 0.8, 0.8, 0.6, 0.4, 0.4, 0.2, 0.1]
    rude = [True, False, True, True, False, True, False, False]
    trials = [
        trial(f"text {n}", ["rude"] * wanted, ["rude"] * (p > 0.5), probabilities={"rude": p})
        for n, (p, wanted) in enumerate(zip(chances, rude, strict=True))
    ]
    curve, now = drawn(show(run_of(RULES, trials)), "Precision and recall")
    precision, recall, _ = precision_recall_curve(rude, chances)
    assert curve["x"] == pytest.approx(recall[-2::-1], abs=1e-4)
    assert curve["y"] == pytest.approx(precision[-2::-1], abs=1e-4)
    assert (now["x"], now["y"]) == ([3 / 4], [3 / 4])


def test_a_grid_plots_quality_against_cost_and_has_a_tab_for_each_run(show):
    def judged(model, cost):
        trials = [trial(f"review {n}", n, min(n, 4), cost=cost, latency=0.25) for n in range(1, 6)]
        return run_of(JUDGE | {"model": model}, trials)

    shown = show(judged("openai/a", 0.002), judged("openai/b", None), judged("openai/c", 0.005))
    (dots,) = drawn(shown, "Quality against cost")
    assert (dots["text"], dots["x"]) == (["1", "3"], pytest.approx([2, 5]))
    shown.click("nav >> text=2. openai/b")
    _, scores = drawn(shown, "Judge against labels")
    assert (scores["x"], scores["y"]) == ([1, 2, 3, 4, 5], [1, 2, 3, 4, 4])
    assert sum(drawn(shown, "Latency")[0]["y"]) == 5


def test_a_comparison_shows_the_diff_the_changed_cases_and_the_search(show):
    def sorted_as(instructions, *answers):
        trials = [
            trial(f"ticket {n}", ["bug"], [a], reason=f"It is {a}.") for n, a in enumerate(answers)
        ]
        return run_of(TOPIC | {"instructions": instructions}, trials)

    before = sorted_as("Sort it fast.", "other", "bug", "bug")
    after = sorted_as("Sort it <em>well</em>.", "bug", "billing", "bug")
    steps = [
        {"calls": 3, "change": "start", "cases": 3, "value": 0.5, "best": 0.5, "fate": "kept"},
        {"calls": 4, "change": AWKWARD, "cases": 0, "value": None, "best": 0.5, "fate": "invalid"},
    ]
    search = {"goal": "accuracy", "calls": 9, "reliable": False, "steps": steps}
    export_comparison(compare(before, after), "report.html", search)
    shown = show()
    assert shown.locator("del, ins").all_inner_texts() == ["fast.", "<em>well</em>."]
    assert listed(shown, "2 of 2") == ["ticket 1", "ticket 0"]
    shown.locator(".case > summary").first.click()
    old, new = (shown.locator(".panel").nth(n).inner_text() for n in (0, 1))
    assert "It is bug." in old and "It is billing." in new
    best, tried = drawn(shown, "Progress of the search")
    assert (best["x"], tried["x"]) == ([3, 4], [3])


def test_a_run_past_the_limit_keeps_its_mistakes_and_says_so(monkeypatch):
    monkeypatch.setattr(embedded, "MOST_CASES", 5)
    export([topic_run()], "report.html")
    text = Path("report.html").read_text("utf-8")
    data = json.JSONDecoder().raw_decode(text, text.index('{"opening"'))[0]
    assert [case["kind"] for case in data["first"]] == ["wrong"] * 3 + ["error", "right"]
    assert "holds the first 5 of 41" in text
