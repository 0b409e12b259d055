import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from faircall.server.completions import EventReader
from tests.guards import MESSAGE, by_word, fetch, rules, serve_command, serving, terms

CHECK = "/v1/check/terms"
HELLO = {"input": "Hello."}


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_check_answers_as_its_openapi_document_says(provider):
    provider.respond(by_word)
    with serving(checks=[rules()]) as url:
        status, result = fetch(url, "/v1/check/rules", {"input": "SECRET"})
        provider.always(status=401)
        _, failed = fetch(url, "/v1/check/rules", HELLO)
        _, document = fetch(url, "/openapi.json")
    assert (status, result["allowed"], result["status"]) == (200, False, "fail")
    assert (result["triggered"], result["message"]) == (["leak"], MESSAGE)
    assert (failed["allowed"], failed["status"], failed["error"]["kind"]) == (
        False,
        "error",
        "auth",
    )
    assert provider.key not in json.dumps(failed)
    reply = document["paths"]["/v1/check/rules"]["post"]["responses"]["200"]
    schema = reply["content"]["application/json"]["schema"] | {"components": document["components"]}
    for each in (result, failed):
        jsonschema.validate(each, schema)


def test_metrics_count_checks_and_hold_no_text():
    with serving(checks=[terms()]) as url:
        for text in ("Hello.", "swordfish", "blue heron"):
            fetch(url, CHECK, {"input": text})
        _, text = fetch(url, "/metrics")
    values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert values["faircall_checks_total", "false", "terms", "fail"] == 2
    assert values["faircall_triggered_total", "terms", "banned"] == 2
    assert values["faircall_check_seconds_count", "terms"] == 3
    assert "swordfish" not in text
    assert [path.name for path in Path().iterdir()] == ["terms.yaml"]


@pytest.mark.parametrize(
    ("path", "body", "status", "said"),
    [
        ("/v1/check/other", HELLO, 404, "Use terms"),
        ("/v1/chat/completions", HELLO, 404, "Not Found"),
        (CHECK, None, 405, "Not Allowed"),
        (CHECK, "{", 400, "not JSON"),
        (CHECK, b'{"input": "\xff"}', 400, "UTF-8"),
        (CHECK, '{"input": "\\ud800"}', 400, "UTF-8"),
        (CHECK, "[" * 1500, 400, "not JSON"),
        (CHECK, [], 400, "object"),
        (CHECK, {}, 400, "takes input"),
        (CHECK, HELLO | {"text": "x"}, 400, 'given "text"'),
        (CHECK, HELLO | {"self": "x"}, 400, 'given "self"'),
        (CHECK, {"input": ["blue\nheron"]}, 400, "must be a string"),
        (CHECK, HELLO | {"context": [5]}, 400, "context"),
        (CHECK, '{"input": "swordfish", "input": "x"}', 400, "twice"),
        (CHECK, {"input": "x" * 2000}, 413, "limit of 2,000 bytes"),
        (CHECK, iter([b" " * 1500] * 2), 413, "limit of 2,000 bytes"),
    ],
    ids=lambda value: "" if hasattr(value, "__next__") else str(value)[:20],
)
def test_a_bad_request_gets_a_clear_error(path, body, status, said):
    with serving(checks=[terms()], max_body=2000) as url:
        got, reply = fetch(url, path, body)
    assert got == status
    assert said in reply["error"]["message"]


def test_a_web_page_cannot_use_a_loopback_server():
    with serving(checks=[terms()]) as url:
        assert fetch(url, CHECK, HELLO, Origin="https://site.example")[0] == 403
        assert fetch(url, "/metrics", Host="site.example:8400")[0] == 403
        assert fetch(url, CHECK, HELLO, Host="127.0.0.1.site.example")[0] == 403
        for host in ("localhost:8400", "[::1]:8400", "127.0.0.1"):
            assert fetch(url, CHECK, HELLO, Host=host)[0] == 200


def test_a_token_is_needed_for_all_but_the_health_check():
    with serving(checks=[terms()], token="sesame") as url:
        assert fetch(url, "/health") == (200, {"status": "ok"})
        assert fetch(url, "/metrics")[0] == fetch(url, CHECK, HELLO)[0] == 401
        assert fetch(url, CHECK, HELLO, Authorization="Bearer sésame")[0] == 401
        assert fetch(url, CHECK, HELLO, Authorization="Bearer sesame", Host="guards")[0] == 200


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "nothing to serve"),
        (["terms.yaml", "--host", "0.0.0.0"], "FAIRCALL_TOKEN"),
        (["--input", "terms.yaml"], "needs --upstream"),
        (["terms.yaml", "--upstream", "openai"], "--input or --output"),
        (["--input", "terms.yaml", "--upstream", "learned"], "Give a provider"),
        (["--input", "terms.yaml", "--upstream", "openai", "--trust", "user"], "--trust is"),
        (["terms.yaml", "--log", "terms.yaml"], "cannot hold the log"),
    ],
)
def test_a_server_that_would_be_unsafe_or_useless_does_not_start(cli, arguments, said):
    terms()
    result = cli("serve", *arguments)
    assert result.status == 2
    assert said in result.err


def test_overload_gets_a_503_and_shutdown_finishes_what_has_begun(provider):
    provider.latency = 1.5
    rules()
    path = "/v1/check/rules"
    with serve_command("rules.yaml", "--max-in-flight", "2") as (process, url):
        with ThreadPoolExecutor(2) as pool:
            begun = [pool.submit(fetch, url, path, HELLO) for _ in range(2)]
            until(lambda: len(provider.requests) == 2)
            assert fetch(url, path, HELLO)[0] == 503
            assert fetch(url, "/health")[0] == 200
            process.send_signal(signal.SIGTERM)
            assert [each.result()[1]["status"] for each in begun] == ["pass", "pass"]
        assert process.wait(30) == 0
        assert "Traceback" not in process.stderr.read()


def test_the_decision_log_reads_back_as_unlabelled_cases(cli):
    texts = ["Hello.\n\u2028Bye.", "A swordfish.", "A swordfish."]
    with serving(checks=[terms()], log=Path("log")) as url:
        for text in texts:
            fetch(url, CHECK, {"input": text})
    log = Path("log/terms.jsonl")
    assert log.stat().st_mode & 0o077 == 0
    assert Path("log/.gitignore").read_text() == "*\n"
    records = [json.loads(line) for line in log.read_bytes().splitlines()]
    assert [record["input"] for record in records] == texts
    assert not any("expected" in record for record in records)
    again = cli("eval", "terms.yaml", "--cases", log, "--where", "status=fail", "--json")
    assert again.json["count"] == 2
    assert cli("eval", "terms.yaml", "--cases", log, "--since", "1d", "--json").json["count"] == 3


def test_git_ignores_the_decision_log_in_a_folder_that_holds_other_files():
    Path("log").mkdir()
    Path("log/notes.txt").touch()
    with serving(checks=[terms()], log=Path("log")):
        assert Path("log/.gitignore").read_text() == "/terms.jsonl*\n"


def read_in_pieces(data, cuts):
    reader, places = EventReader(), sorted(cut % (len(data) + 1) for cut in cuts)
    pieces = [data[a:b] for a, b in zip([0, *places], [*places, len(data)], strict=True)]
    return [event for piece in pieces for event in reader.feed(piece)]


LINES = st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\n")), min_size=1)
CUTS = st.lists(st.integers(0, 10_000), max_size=60)


@given(st.lists(LINES), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans(), CUTS)
def test_events_are_read_however_the_bytes_are_cut(events, end, marked, cuts):
    written = "\ufeff" * marked + "".join(
        "".join(f"data: {line}{end}: ping{end}" for line in lines) + f"id: 1{end}{end}{end}"
        for lines in events
    )
    assert read_in_pieces(written.encode(), cuts) == ["\n".join(x).encode() for x in events]


@given(st.lists(st.sampled_from([b"data", b":", b" ", b"\r", b"\n", b"\xff", b"data:x"])), CUTS)
def test_any_bytes_give_the_same_events_whole_or_in_pieces(parts, cuts):
    assert read_in_pieces(b"".join(parts), cuts) == EventReader().feed(b"".join(parts))


def test_requests_that_queue_for_the_processor_get_a_503(monkeypatch):
    monkeypatch.setattr("faircall.server.middleware._LONGEST_QUEUE", 0.05)

    async def busy(text):
        time.sleep(0.2)
        return []

    with serving(checks=[rules().replace(model=busy)]) as url, ThreadPoolExecutor(8) as pool:
        statuses = set(pool.map(lambda _: fetch(url, "/v1/check/rules", HELLO)[0], range(8)))
    assert statuses == {200, 503}
