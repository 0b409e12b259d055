"""How long the report of a large run takes to write, and to open in Chromium.

    python -m benchmarks.report [CASES]

The run is simulated: the web-search starter's cases, made distinct, with seeded verdicts.
"Open" ends when the cases are listed and the charts are drawn. It needs `chromium` on PATH.
"""

import random
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace
from playwright.sync_api import sync_playwright

import faircall
from faircall.core.messages import ToolCall, Usage
from faircall.core.verdict import Trial, Verdict
from faircall.datasets.cases import load_cases
from faircall.evaluation.run import Run
from faircall.report.exports import export
from faircall.store.store import RunHeader

TARGET = 3.0
REPLY = "Here is what I know about that, in about as many words as a short reply takes. " * 3
READY = """() => document.querySelector(".case")
    && [...document.querySelectorAll(".chart")].every((chart) => chart.querySelector("svg"))"""


def simulated_run(count):
    decision = faircall.load("web-search").replace(model="openai/gpt-6-luna")
    cases, chance = list(load_cases(decision, None, None)), random.Random(0)
    trials = []
    for number in range(count):
        case = cases[number % len(cases)]
        case = replace(case, id=f"{number:016x}", inputs={"input": f"{case.text} ({number})"})
        calls = (case.expected == ("web_search",)) != (chance.random() < 0.1)
        verdict = Verdict(
            labels=("web_search",) * calls,
            tool_calls=(ToolCall("web_search", {"query": case.text}),) * calls,
            reply="" if calls else REPLY,
            probabilities={"web_search": (calls + chance.random()) / 2},
            usage=Usage(input_tokens=140, output_tokens=40, cost=0.00002),
            latency=chance.lognormvariate(-0.5, 0.4),
        )
        trials.append(Trial(case, verdict))
    header = RunHeader(
        id="simulated",
        name=decision.name,
        model=decision.model.name,
        started="2027-01-01T00:00:00+00:00",
        document=decision.document,
        folder=".",
        planned=count,
    )
    return Run(header, decision, trials)


def open_and_search(browser, path):
    page = browser.new_context().new_page()
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable")
    started = time.perf_counter()
    page.goto(path.as_uri())
    page.wait_for_function(READY)
    opened = time.perf_counter() - started
    used = {m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]}
    listed = page.inner_text(".count")
    started = time.perf_counter()
    page.fill("input[type=search]", "lisbon")
    page.wait_for_function("(all) => document.querySelector('.count').innerText != all", arg=listed)
    searched = time.perf_counter() - started
    page.context.close()
    print(
        f"Opened in {opened:.2f} s, with {used['ProcessTime']:.2f} s of the page's CPU, "
        f"listing {listed}. First search: {searched:.2f} s"
    )
    return opened


def main(count):
    run = simulated_run(count)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "report.html")
        started = time.process_time()
        export([run], path)
        spent = time.process_time() - started
        print(f"Wrote {count:,} cases, {path.stat().st_size / 1e6:.1f} MB, in {spent:.1f} s of CPU")
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        median = statistics.median(open_and_search(browser, path) for _ in range(3))
    print(f"Median {median:.2f} s; the target is {TARGET:g} s")
    return median > TARGET


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 50_000))
