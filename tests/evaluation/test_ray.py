"""Runs on a real local cluster. The tests share it, and the last kills one of its two nodes."""

import os
import secrets
import subprocess
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

import pytest

import faircall
from tests import cluster as launcher
from tests.fake import Answer
from tests.numbered import cases, number, rightly, write_job
from tests.samples import JUDGE, ROOT

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")

SCORER = """
import os, re, time

def score(text):
    n = int(re.search(r"\\d+", text)[0])
    with open({log!r}, "a") as log:
        print(os.getpid(), n, file=log)
    time.sleep(0.05)
    return n % 5 + 1
"""


@pytest.fixture(scope="module")
def cluster():
    command = [sys.executable, "-m", launcher.__name__]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (launcher.ENVIRONMENT | token).items():
            patch.setenv(name, value)
        with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as run:
            run.address = next(x for x in run.stdout if x.startswith("address")).split()[1]
            import ray  # Only now, since it reads the environment as it loads.

            yield run
            ray.shutdown()


def scores(run):
    return [trial.verdict.score for trial in run.trials]


def test_a_wrong_address_is_refused_and_starts_no_cluster(cluster, cli):
    for address in ("127.0.0.1:9", "local"):
        result = cli("eval", write_job(2), "--ray", address)
        assert (result.status, "No Ray cluster answers" in result.err) == (2, True)
    assert not sys.modules["ray"].is_initialized()


def test_workers_share_one_limit_and_the_drivers_cache(cluster, provider, cli):
    def reply(seen):
        if len(provider.requests) == 5:
            return Answer(status=429, headers={"Retry-After": 0})
        return Answer(json=rightly(seen), delay=0.02)

    provider.respond(reply)
    command = ("eval", write_job(30), "--json", "--concurrency", 3)
    spread = cli(*command, "--ray", cluster.address).json
    assert (spread["exact_match_count"], spread["calls"], provider.peak) == (30, 30, 3)
    assert sorted({number(seen.text) for seen in provider.requests}) == list(range(30))
    again = cli(*command).json
    assert (again["cached_count"], again["confusion"]) == (30, spread["confusion"])


def test_the_learned_model_gives_the_same_verdicts(cluster):
    texts = {"rude": "You idiot, fix order {}!", "kind": "Thank you for order {}."}
    taught = [
        {"input": texts[tone].format(n), "expected": tone} for tone in texts for n in range(15)
    ]
    tone = {"model": "learned", "instructions": "Sort it.", "choice": list(texts)}
    here, there = (
        faircall.evaluate(faircall.load(tone), taught, ray=ray) for ray in (None, cluster.address)
    )
    assert [t.verdict.probabilities for t in there.trials] == [
        t.verdict.probabilities for t in here.trials
    ]


def test_a_case_that_kills_its_worker_fails_alone(cluster, capsys):
    def score(text):
        return os._exit(1) if text.endswith(" 1") else 2

    run = faircall.evaluate(faircall.load(JUDGE | {"model": score}), cases(6), ray=cluster.address)
    assert [(t.case.text, t.error.kind) for t in run.errors] == [("Review number 1", "worker")]
    assert capsys.readouterr().out == ""


def test_killing_a_worker_mid_run_loses_nothing_and_doubles_nothing(cluster, tmp_path):
    log = tmp_path / "log"
    log.touch()
    Path("scorer.py").write_text(SCORER.format(log=str(log)))
    judge = faircall.load(JUDGE | {"model": "python/scorer.py:score"})
    killed, ended = [], threading.Event()

    def workers():
        return {int(line.split()[0]) for line in log.read_text().splitlines()}

    def kill_one():
        while len(workers()) < 2:
            if ended.wait(0.01):
                return
        print(file=cluster.stdin, flush=True)
        cluster.stdout.readline()
        killed.append(len(log.read_text().splitlines()))

    killer = threading.Thread(target=kill_one)
    killer.start()
    try:
        run = faircall.evaluate(judge, cases(240), ray=cluster.address, store="s", concurrency=2)
    finally:
        ended.set()
        killer.join()
    assert scores(run) == [n % 5 + 1 for n in range(240)]
    assert run.count == 240
    assert len(workers() - {os.getpid()}) >= 2
    assert killed[0] < 240
