"""Replies from a batch were not timed, which is not to say that they took no time."""

import re
from pathlib import Path

import pytest

from faircall.evaluation import batch_submitter
from faircall.mine import mine
from tests.fake import Provider
from tests.fake.batches import Batches
from tests.numbered import rightly, write_job
from tests.samples import MODEL, write_cases


@pytest.fixture
def batches(monkeypatch):
    monkeypatch.setattr(batch_submitter, "GRACE", 0.0)
    with Provider(routes=(routes := Batches())) as fake:
        for name, value in fake.env.items():
            monkeypatch.setenv(name, value)
        fake.respond(lambda seen: rightly(seen) | {"call_expected": 1, "follow_up_expected": 0})
        yield routes


def test_no_report_gives_them_a_latency_of_zero(cli, batches):
    outs = [word for name in ("r.html", "r.md", "r.json", "r.jsonl") for word in ("--out", name)]
    shown = cli("eval", write_job(3), "--batch", *outs).out
    assert "Latency" not in shown + Path("r.md").read_text("utf-8")
    found = cli("compare", "r.json", "r.jsonl", "--definition", "judge.yaml", "--json").json
    assert found["latency"] == {"before": None, "after": None}
    assert cli("compare", "r.jsonl", "last", "--out", "c.html").status == 0
    for page in ("r.html", "c.html"):
        text = Path(page).read_text("utf-8")
        assert "prompt tokens" in text and not re.search(r"\b0\.0 ms", text)
    assert cli("decide", "judge.yaml", "Review number 1", "--json").json["latency"] is None


def test_mining_from_python_can_use_batches(batches):
    log = write_cases("log", [[{"role": "user", "content": f"Review number {n}"}] for n in (1, 2)])
    mined = mine(log, "c.jsonl", model=MODEL, batch=True, store="store")
    assert (batches.sizes, mined.labelled_count) == ([2], 2)
