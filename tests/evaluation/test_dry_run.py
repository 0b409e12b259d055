"""A dry run calls nothing, and counts the calls that the real run then makes."""

from tests.samples import FIXTURES, MODEL, RULES, SEARCH, write_cases, write_definition

CLASSIFIER = FIXTURES / "rude-v1.learned.json"
GUARD = {"model": MODEL, "instructions": "Check it.", "flags": {"rude": "Insults."}}


def test_cached_cases_take_no_call(cli, provider):
    cases = [{"input": f"text {n}", "expected": False} for n in range(5)]
    write_definition("d.yaml", GUARD, cases=write_cases("all.jsonl", cases))
    cli("eval", "d.yaml", "--cases", write_cases("some.jsonl", cases[:2]))
    found = cli("eval", "d.yaml", "--dry-run", "--json").json
    assert (found["calls"], found["cached_count"], len(provider.requests)) == (3, 2, 2)


def test_cases_that_a_cascade_decides_take_no_call(cli, provider):
    texts = [f"You stupid idiot, fix my {thing} 1." for thing in ("order", "parcel", "ticket")]
    texts += ["Please could you check my parcel 3?", "Завтра утром будет сильный дождь"]
    cases = write_cases("c.jsonl", [{"input": text, "expected": True} for text in texts])
    cascade = {"file": str(CLASSIFIER), "max_loss": 0.1}
    write_definition("d.yaml", GUARD, cases=cases, cascade=cascade)
    found = cli("eval", "d.yaml", "--dry-run", "--json").json
    assert provider.requests == []
    cli("eval", "d.yaml")
    assert 0 < found["local_count"] == found["count"] - len(provider.requests)
    assert 0 < found["calls"] == len(provider.requests)


def test_cached_follow_up_checks_of_the_local_model_are_found(cli, monkeypatch):
    monkeypatch.setenv("FAIRCALL_THREADS", "1")
    cases = write_cases("c.jsonl", [{"input": "Say hello.", "expected": "answer"}])
    write_definition("d.yaml", SEARCH, model="local/HuggingFaceTB/SmolLM2-135M-Instruct")
    assert cli("eval", "d.yaml", "--cases", cases).status == 0
    found = cli("eval", "d.yaml", "--cases", cases, "--dry-run", "--json").json
    assert (found["cached_count"], found["calls"]) == (1, 0)


def test_each_window_of_a_long_text_is_a_call(cli, provider):
    cases = write_cases("c.jsonl", [{"input": "".join(f"{n:>10}" for n in range(5000))}])
    command = ("eval", write_definition("d.yaml", RULES), "--cases", cases, "--json")
    assert cli(*command, "--dry-run").json["calls"] == cli(*command).json["calls"] == 3
