"""Runs against the fake over real sockets, and real processes that are stopped rudely."""

import json
import os
import random
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faircall
from faircall.backends.registry import chat_model
from faircall.core.definition import ModelSpec
from faircall.core.loop import wait_for
from faircall.core.messages import Usage
from faircall.providers import pacing, remote
from tests.fake import Answer
from tests.numbered import cases, number, rightly, start, until, write_job
from tests.samples import JUDGE, MODEL

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork, signals and file limits")
AT_ONCE = {"Retry-After": 0}


def stored(query):
    with closing(sqlite3.connect(".faircall/faircall.db")) as store:
        return store.execute(query).fetchall()


def test_every_case_gets_its_verdict_through_mixed_faults(provider):
    tries = Counter()
    faults = [
        Answer(status=429, headers=AT_ONCE),
        Answer(status=500, headers=AT_ONCE),
        Answer('{"reason": "Cut o'),
        Answer(raw="<html>Bad gateway</html>"),
        Answer(raw={"error": {"code": 502, "message": "Upstream failed."}}),
        Answer(delay=60),
    ]

    def reply(seen):
        tries[n := number(seen.text)] += 1
        return faults[n] if n < len(faults) and tries[n] == 1 else rightly(seen)

    provider.respond(reply)
    judge = faircall.load(JUDGE | {"model": {"name": MODEL, "timeout": 1}})
    assert faircall.evaluate(judge, cases(12), concurrency=3).exact_match_count == 12
    assert all(tries[n] >= 2 for n in range(len(faults)))


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [
        (Answer(status=401), "Check the key in OPENAI_API_KEY"),
        (Answer(status=404), "Check the model's name"),
        (Answer(status=429, error={"type": "insufficient_quota"}), "Add credit"),
        (Answer(status=429, headers={"Retry-After": 7200}), "Wait until the rate limit"),
    ],
)
def test_a_hopeless_run_stops_at_once_and_can_be_finished(provider, cli, answer, remedy):
    provider.respond(lambda seen: rightly(seen) if len(provider.requests) <= 2 else answer)
    command = ("eval", write_job(10), "--concurrency", 1)
    result = cli(*command)
    assert (result.status, len(provider.requests)) == (3, 3)
    assert " ".join((result.out + result.err).split()).count(remedy) == 1
    provider.respond(rightly)
    finished = cli(*command, "--json").json
    assert (finished["exact_match_count"], finished["calls"]) == (10, 8)


def test_a_probe_tells_a_slow_server_from_one_that_only_accepts_connections(provider, monkeypatch):
    for module in (pacing, remote):
        monkeypatch.setattr(module, "QUIET", 0.1)
    monkeypatch.setattr(pacing, "_PROBE_TIMEOUT", 1)
    provider.respond(lambda seen: Answer(json=rightly(seen), delay=1.3))
    judge = faircall.load(JUDGE | {"model": "ollama/small"})
    assert faircall.evaluate(judge, cases(1)).exact_match_count == 1
    with socket.create_server(("127.0.0.1", 0)) as mute:
        monkeypatch.setenv("OLLAMA_BASE_URL", f"http://127.0.0.1:{mute.getsockname()[1]}")
        assert faircall.evaluate(judge, cases(1)).errors[0].error.kind == "unreachable"


def test_a_request_that_is_kept_alive_in_a_queue_is_waited_for(provider, monkeypatch):
    monkeypatch.setattr(remote, "_LONGEST_SILENCE", 0.8)
    monkeypatch.setattr(remote, "_USUAL_DEADLINE", 1.0)
    provider.respond(lambda seen: Answer(json=rightly(seen), queued=1.5))
    assert faircall.evaluate(faircall.load(JUDGE), cases(2)).exact_match_count == 2
    assert len(provider.requests) == 2


def test_keep_alives_do_not_outlast_a_timeout_that_was_set(provider):
    provider.script(Answer(queued=60), {"score": 3})
    judge = faircall.load(JUDGE | {"model": {"name": MODEL, "timeout": 0.5}})
    assert judge.decide("x").score == 3


def test_a_request_too_large_for_the_limit_fails_alone(provider):
    too_large = Answer(status=429, error={"message": "Request too large for gpt-6-luna."})
    provider.respond(lambda seen: rightly(seen) if number(seen.text) else too_large)
    run = faircall.evaluate(faircall.load(JUDGE), cases(3))
    assert ([t.error.kind for t in run.errors], len(provider.requests)) == (["too_long"], 3)


def test_the_cost_limit_holds_however_many_calls_are_under_way(provider):
    provider.respond(lambda seen: Answer(json=rightly(seen), usage=(1000, 500)))
    run = faircall.evaluate(faircall.load(JUDGE), cases(200), max_cost=0.01)
    billed = len(provider.requests) * (1000 * 0.10 + 500 * 0.50) / 1e6
    assert 0.009 < billed <= 0.01
    assert run.header.cost == pytest.approx(billed)
    assert "$0.01" in run.header.stopped


def test_an_attempt_that_timed_out_counts_against_the_cost_limit(provider):
    provider.always(delay=60)
    model = {"name": MODEL, "timeout": 0.1, "max_tokens": 20_000}  # At worst, a cent a call.
    run = faircall.evaluate(faircall.load(JUDGE | {"model": model}), cases(1), max_cost=0.025)
    assert run.errors[0].error.kind == "budget"
    assert len(provider.requests) <= 2


@pytest.mark.parametrize(
    ("model", "limit", "cause"),
    [("openai/our-own", 1, "no known price"), (MODEL, float("nan"), "cost limit is nan")],
)
def test_a_cost_limit_that_cannot_be_kept_is_refused(provider, model, limit, cause):
    with pytest.raises(faircall.InputError, match=cause):
        faircall.evaluate(faircall.load(JUDGE | {"model": model}), cases(2), max_cost=limit)
    assert provider.requests == []


def test_a_dry_run_calls_nothing_and_is_near_the_bill(provider, cli):
    provider.respond(lambda seen: rightly(seen) | {"reason": "It is fair enough. " * 8})
    command = ("eval", write_job(20), "--json")
    guess, halved = cli(*command, "--dry-run").json, cli(*command, "--dry-run", "--batch").json
    assert (guess["calls"], provider.requests) == (20, [])
    assert halved["cost"] == pytest.approx(guess["cost"] / 2)
    assert guess["cost"] == pytest.approx(cli(*command).json["cost"], rel=0.3)
    after = cli(*command, "--dry-run").json
    assert (after["calls"], after["cached_count"], after["cost"]) == (0, 20, 0)


def test_an_exit_on_the_background_loop_does_not_hang_its_callers():
    async def leave():
        sys.exit(1)

    with pytest.raises(SystemExit):
        wait_for(leave())
    assert faircall.load(JUDGE | {"model": lambda text: 3}).decide("Fine.").score == 3


@given(
    st.sampled_from([MODEL, "anthropic/claude-haiku-5-5", "openai/gpt-6.2-sol"]),
    st.tuples(*[st.sampled_from([0, 1, 50_000, 100_000]) | st.integers(0, 300_000)] * 4),
    st.booleans(),
)
def test_prices_agree_with_the_price_list(name, counts, batch):
    fresh, out, read, kept = counts
    spec, sent = ModelSpec(name=name), fresh + read + kept
    usage = genai_prices.Usage(
        input_tokens=sent, output_tokens=out, cache_read_tokens=read, cache_write_tokens=kept
    )
    context = {"processing": "batch"} if batch else None
    listed = genai_prices.calc_price(
        usage, spec.id, provider_id=spec.provider, price_context=context
    )
    ours = chat_model(spec).provider.price(Usage(sent, out, read, kept), batch=batch)
    assert ours == pytest.approx(float(listed.total_price))


@posix
def test_fifty_random_kills_repeat_only_the_calls_under_way(provider):
    provider.respond(lambda seen: Answer(json=rightly(seen), delay=chance.uniform(0, 0.01)))
    chance, requests, width = random.Random(0), provider.requests, 2
    program = [sys.executable, Path(__file__).with_name("forking.py")]
    command = [*program, "eval", write_job(300), "--json", "--concurrency", str(width)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as parent:

        def begin():
            print(file=parent.stdin, flush=True)
            return int(parent.stdout.readline())

        for kill in range(50):
            child, goal = begin(), len(requests) + chance.randint(1, 4)
            if kill % 5:
                until(lambda goal=goal: len(requests) >= goal)
            # Every fifth kill falls while the store is opened, or the cache is read.
            time.sleep(chance.uniform(0, 0.005 if kill % 5 else 0.05))
            os.kill(child, signal.SIGKILL)
            assert int(parent.stdout.readline()) == -signal.SIGKILL
        assert stored("PRAGMA integrity_check") == [("ok",)]
        [(kept,)] = stored("SELECT count(*) FROM replies")
        begin()
        assert int(parent.stdout.readline()) == 0
    result = json.loads(Path("output").read_text())
    assert (result["exact_match_count"], result["calls"]) == (300, 300 - kept)
    assert kept > 0
    assert len(requests) <= 300 + 50 * width


@posix
def test_after_ctrl_c_the_same_command_finishes_the_run(provider, cli):
    provider.respond(lambda seen: Answer(json=rightly(seen), delay=60 * (number(seen.text) >= 6)))
    command = ("eval", write_job(10), "--json", "--concurrency", 1)
    with start(*command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as run:
        until(lambda: len(provider.requests) == 7)
        run.send_signal(signal.SIGINT)
        said = run.communicate()[1]
    assert (run.returncode, "Traceback" in said) == (130, False)
    provider.respond(rightly)
    result = cli(*command).json
    assert (result["exact_match_count"], result["calls"]) == (10, 4)


def test_two_processes_share_a_new_store(provider):
    def reply(seen):  # Slow until both have begun, so that they write at the same time.
        begun.add(seen.system)
        return Answer(json=rightly(seen), delay=0.3 if len(begun) < 2 else 0)

    begun = set()
    provider.respond(reply)
    judge = write_job(100)
    runs = [start("eval", judge, "--concurrency", 4, how) for how in ("--reason", "--no-reason")]
    assert [(run.communicate()[1], run.returncode)[1] for run in runs] == [0, 0]
    right = stored("SELECT count(*) FROM trials WHERE outcome = 'right' GROUP BY run")
    assert right == [(100,), (100,)]


@posix
def test_a_full_disk_gives_a_clear_error_and_leaves_the_store_readable(provider, cli):
    import resource

    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    provider.respond(rightly)
    command = ("eval", write_job(100), "--json", "--concurrency", 2)
    with start(*command, preexec_fn=fill_up) as run:
        said = run.communicate()[1]
    assert (run.returncode, "Free some disk space" in said, "Traceback" in said) == (2, True, False)
    assert len(provider.requests) < 100
    assert stored("PRAGMA integrity_check") == [("ok",)]
    result = cli(*command).json
    assert result["exact_match_count"] == 100
    assert result["cached_count"] > 0
