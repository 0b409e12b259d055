import os
import signal
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.reviewing import Client, reviewing, rows
from tests.samples import JUDGE, RULES, TOPIC, unfenced, write_cases, write_definition


def topic(*cases):
    write_cases("cases.jsonl", cases)
    return write_definition("topic.yaml", TOPIC, cases="cases.jsonl")


def case(name, expected=None, **more):
    return {"id": name, "input": name} | ({"expected": expected} if expected else {}) | more


def queue(client):
    total = client.ask("view")["total"]
    return [client.ask("view", at=at)["case"] for at in range(total)]


def test_the_queue_starts_with_the_most_useful(provider, cli):
    asked = Counter()

    def behaviour(seen):
        asked[text := unfenced(seen)] += 1
        return {"label": "other" if text == "wobbly" and asked[text] == 1 else "bug"}

    provider.respond(behaviour)
    definition = topic(
        case("settled", "billing", labelled_by="person"),
        case("agreed", "bug"),
        case("new"),
        case("wobbly", "bug"),
        case("other-1", "bug", input="other"),
        case("disputed", "billing"),
        case("other-2", "other", input="other"),
    )
    cli("eval", definition, "--repeat", 3)
    with reviewing(definition) as client:
        cases = queue(client)
    order = ["other-1", "other-2", "disputed", "wobbly", "new", "agreed", "settled"]
    assert [each["id"] for each in cases] == order
    assert cases[0]["conflicts"] == ["other"]
    assert cases[3]["model"]["votes"] == [["bug", 2], ["other", 1]]


def test_surer_disagreements_come_first(cli):
    Path("app.py").write_text(
        "from faircall import Verdict\n"
        "def sort(input):\n"
        "    return Verdict(labels=('bug',), confidence=float(input))\n"
    )
    definition = topic(*(case(sure, "other") for sure in ("0.6", "0.9", "0.7")))
    assert cli("eval", definition, "--model", "python/app.py:sort").status == 0
    with reviewing(definition) as client:
        assert [each["id"] for each in queue(client)] == ["0.9", "0.7", "0.6"]


def test_flags_are_ranked_by_the_flag_in_dispute(cli):
    Path("rules.py").write_text(
        "from faircall import Verdict\n"
        "def check(input):\n"
        "    chances = {'rude': 0.99, 'leak': float(input)}\n"
        "    return Verdict(labels=('rude',), probabilities=chances, confidence=0.99)\n"
    )
    write_cases("cases.jsonl", [case(leak, ["rude", "leak"]) for leak in ("0.375", "0.125")])
    definition = write_definition("rules.yaml", RULES, cases="cases.jsonl")
    cli("eval", definition, "--model", "python/rules.py:check")
    with reviewing(definition) as client:
        assert [each["model"]["confidence"] for each in queue(client)] == [0.875, 0.625]


def test_the_figures_follow_the_labels_with_no_model_call(provider, cli):
    provider.always(json={"label": "bug"})
    definition = topic(case("a", "other"), case("b", "other"), case("c", "bug"), case("d", "bug"))
    cli("eval", definition)

    def accuracy(when):
        metrics = client.ask("figures")[when]["metrics"]
        return next(metric["value"] for metric in metrics if metric["title"] == "Accuracy")

    with reviewing(definition) as client:
        second = client.label(client.ask("view")["case"], ["bug"])["case"]
        assert (accuracy("first"), accuracy("now")) == ("0.50", "0.75")
        client.label(second, ["other"], also_ok=[["bug"]])
        assert accuracy("now") == "1.00"
        assert client.ask("undo")["case"]["id"] == "b"
        assert accuracy("now") == "0.75"
    assert len(provider.requests) == 4
    assert cli("eval", definition, "--json").json["percent_correct"] == 75


def test_verdicts_come_from_this_definitions_latest_run_unless_one_is_named(provider, cli):
    definition = topic(case("a", "bug"), case("b", "bug"))
    for label in ("billing", "other"):
        provider.always(json={"label": label})
        cli("eval", definition, "--no-cache")
    provider.always()
    write_cases("scores.jsonl", [case("a", 1)])
    cli("eval", write_definition("judge.yaml", JUDGE, cases="scores.jsonl"))
    topic(case("a", "bug"), case("b", "bug", input="reworded"))
    with reviewing(definition) as client:
        first, second = queue(client)
    assert (first["model"]["answer"], second["model"]) == (["other"], None)
    with reviewing(definition, run="last~2") as client:
        assert queue(client)[0]["model"]["answer"] == ["billing"]
    assert "with other labels" in cli("review", definition, "--run", "last").err


def test_an_error_is_not_offered_as_a_verdict(provider, cli):
    provider.always("Not JSON.")
    cli("eval", definition := topic(case("a", "bug")))
    with reviewing(definition) as client:
        assert queue(client)[0]["model"]["answer"] is None
        assert client.ask("figures")["now"] == {"metrics": [], "scored": 0, "errors": 1}


def test_a_change_to_other_rows_is_kept_and_one_to_this_row_is_shown_first():
    with reviewing(topic(case("a"), case("b"))) as client:
        first, second = queue(client)
        topic(case("new"), case("a"), case("b", "billing"))
        client.label(first, "bug")
        assert "changed in cases.jsonl" in client.label(second, "bug", status=409)["error"]
        assert [row.get("expected") for row in rows()] == [None, "bug", "billing"]
        assert [each["id"] for each in queue(client)] == ["a", "b", "new"]
        topic(case("a", "other"))
        client.ask("undo", status=409)
    assert rows() == [case("a", "other")]


def test_a_bad_label_or_a_broken_file_changes_nothing():
    with reviewing(topic(case("a"))) as client:
        (first,) = queue(client)
        assert "not a label" in client.label(first, "bgu", status=400)["error"]
        client.ask("label", status=400, id="a")
        Path("cases.jsonl").write_text("{half")
        assert "not valid JSON" in client.label(first, "bug", status=400)["error"]
    assert Path("cases.jsonl").read_text() == "{half"


@pytest.mark.parametrize(
    "wrong",
    [
        {"Authorization": ""},
        {"Authorization": "Bearer guess"},
        {"Origin": "http://elsewhere.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "elsewhere.test", "Origin": "http://elsewhere.test"},
    ],
)
def test_other_sites_can_neither_read_nor_change(wrong):
    with reviewing(topic(case("private"))) as client:
        headers = {"Authorization": f"Bearer {client.parts.fragment}"} | wrong
        body = f'{{"id": "private", "version": "{queue(client)[0]["version"]}", "expected": "bug"}}'
        for name in ("view", "about", "figures", "label"):
            response = client.send("POST", f"/api/{name}", body, **headers)
            assert (response.status, "private" in response.text) == (403, False)
        page = client.send("GET", "/")
        assert client.parts.fragment not in page.text
        assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert rows() == [case("private")]


def test_a_kill_loses_nothing_that_was_saved():
    command = [sys.executable, "-m", "faircall", "review", topic(case("a"), case("b")), "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            client = Client(process.stdout.readline().strip())
            client.label(client.ask("view")["case"], "bug")
        finally:
            process.send_signal(signal.SIGKILL)
    assert client.parts.hostname == "127.0.0.1"
    assert rows() == [case("a", "bug", labelled_by="person"), case("b")]
    assert sorted(os.listdir()) == ["cases.jsonl", "topic.yaml"]


def test_a_starter_must_be_copied_first(cli):
    result = cli("review", "sentiment", "--no-open")
    assert (result.status, "faircall init sentiment" in result.err) == (2, True)


def test_a_port_in_use_is_a_clear_error(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("review", topic(case("a")), "--no-open", "--port", taken.getsockname()[1])
    assert (result.status, "cannot be used" in result.err) == (2, True)
