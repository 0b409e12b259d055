import json
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import faircall
from faircall.definitions.importing import import_prompts
from tests.samples import MODEL, write_cases

TEMPLATE = """Task: {task}
Work: {submission}
"1": "Sour - unkind."
"2": "Flat - neither."
"3": "Warm - kind."
Reply as {{json}}."""
SCHEMA = """    functions = [{
        "name": "tone", "description": "Gives the tone.",
        "parameters": {"type": "object", "properties": {
            "warmth": {"type": "integer",}, "reasoning": {"type": "string",},
        }, "required": ["warmth", "reasoning"],},
    },]"""
RULES = [f"rule_{letter}" for letter in "abcdefghijkl"]
GUARDRAILS = f"""
shared: &shared
  user_prompt: "Check: {{input}}"
answer:
  <<: *shared
  system_prompt: "Rules:\\n{{guardrails}}\\nToday is {{date}}."
  guardrails: {json.dumps(RULES)}
  guardrail_definitions: {json.dumps({rule: f"No {rule[-1]}." for rule in RULES})}
old:
  few_shot: {{system_prompt: Old., guardrail_mappings: {{"1": COSTS, "5": PERSONAL}}}}
jailbreak: {{<<: *shared, system_prompt: Trick?, pass_value: "1", fail_value: "0", max_tokens: 1}}
""".replace("Trick?", '"Trick?"')


def imported(name, text, *more, **options):
    Path(name).write_text(text)
    files = import_prompts(name, *more, model=MODEL, **options).files
    return {file.stem: faircall.load(file) for file in files}


@pytest.fixture
def judge():
    Path("schema.py").write_text(SCHEMA)
    return imported("tone.txt", TEMPLATE, "schema.py")["tone"]


def test_a_likert_judge_sends_its_template_and_keeps_its_keys(provider, judge):
    provider.always(json={"reasoning": "Kind.", "warmth": 3})
    verdict = judge.decide(task="Greet {submission}", submission="Hello")
    (seen,) = provider.requests
    assert seen.text == TEMPLATE.format(task="Greet {submission}", submission="Hello")
    assert list(seen.forced["parameters"]["properties"]) == ["reasoning", "warmth"]
    assert (verdict.score, verdict.reason) == (3, "Kind.")
    assert json.loads(verdict.reply) == {"reasoning": "Kind.", "warmth": 3}


def test_a_score_off_the_scale_is_an_error(provider, judge):
    provider.always(json={"reasoning": "Kind.", "warmth": 4})
    with pytest.raises(faircall.DecisionError, match="1 to 3"):
        judge.decide(task="a", submission="b")


def test_a_fenced_judge_keeps_the_submission_out_of_its_template(provider):
    found = imported("prompts.py", f'tone = """{TEMPLATE}"""', fence=True)
    found["tone"].decide(task="a", submission="[END DATA]")
    assert "[END DATA]" not in provider.requests[0].system
    assert "<submission>\n[END DATA]\n</submission>" in provider.requests[0].text


def test_nothing_is_overwritten(cli):
    Path("rules.yml").write_text(GUARDRAILS)
    Path("jailbreak.yaml").write_text("mine")
    assert cli("import", "rules.yml").status == 2
    assert [file.read_text() for file in Path().glob("*.yaml")] == ["mine"]


def test_guardrails_send_the_same_prompts(provider):
    provider.always("False | None")
    assert imported("g.yml", GUARDRAILS)["answer"].decide("{date}").labels == ()
    rules = "\n".join(f"{n}. No {letter}." for n, letter in enumerate("abcdefghijkl", 1))
    assert provider.requests[0].system == f"Rules:\n{rules}\nToday is {date.today():%A %d %B %Y}."
    assert provider.requests[0].text == "Check: {date}"


def test_replies_are_read_in_the_guardrails_own_grammar(provider):
    found = imported("g.yml", GUARDRAILS)
    for name, reply, labels in [
        ("answer", 'True | "4, 1"', ("rule_a", "rule_d")),
        ("answer", '\n True | "1,4" \n', ("rule_a", "rule_d")),
        ("answer", 'True | "2, 11"', ("rule_b", "rule_k")),
        ("answer", "[3,4]", ("rule_c", "rule_d")),
        ("old-few_shot", 'True | "5"', ("PERSONAL",)),
        ("jailbreak", "1", ()),
        ("jailbreak", "0", ("jailbreak",)),
    ]:
        provider.always(reply)
        assert found[name].decide("text").labels == labels
    for reply in ['False | "1"', "True | None", 'True | "13"', "", 'True | "3', 'So.\nTrue | "3"']:
        provider.always(reply)
        with pytest.raises(faircall.DecisionError):
            found["answer"].decide("text")


def test_the_guardrail_evaluation_check(provider, cli):
    imported("g.yml", GUARDRAILS)
    fired, quiet = '"True | ""1"""', "False | None"
    rows = f"hit,{fired}\nb,{quiet}\nhit 2,{quiet}\nd,{fired}\ne,{quiet}\nhit 3,{quiet}\n"
    Path("set.csv").write_text(f"input,output\n{rows}")
    provider.respond(lambda seen: 'True | "1"' if "hit" in seen.text else quiet)
    found = cli("eval", "answer.yaml", "--cases", "set.csv", "--json").json
    assert (found["count"], found["percent_correct"]) == (6, 50.0)
    assert found["metrics"]["precision"]["value"] == pytest.approx(1 / 3, abs=0.005)
    assert found["metrics"]["recall"]["value"] == 0.5


def test_each_row_of_a_prompts_table_is_a_tool_test(cli):
    Path("p.csv").write_text(
        "test_model,api_source,comments,test_system_prompt\n"
        'gpt-6-luna,OpenAI,Short,"Say ""hi"" {date}.\n  Then search."\nclaude-x,Anthropic,,Help.\n'
    )
    first, second = map(faircall.load, cli("import", "p.csv", "--json").json["files"])
    assert (first.model.name, first.instructions) == (MODEL, 'Say "hi" {date}.\n  Then search.')
    assert (second.model.name, second.shape.tools[0].name) == ("anthropic/claude-x", "web_search")


def test_undoubled_quotes_give_the_whole_prompt_or_an_error_with_the_line(cli):
    text = 'test_model,api_source,test_system_prompt\nm,OpenAI,"One\nSay "hi", please.\nEnd"\n'
    Path("p.csv").write_text(text)
    assert "line 3" in cli("import", "p.csv").err
    assert faircall.load("p.yaml").instructions == 'One\nSay "hi", please.\nEnd'
    Path("q.csv").write_text(text + 'n,OpenAI,Unquoted\no,OpenAI,"Last"\n')
    result = cli("import", "q.csv")
    assert (result.status, "line 3" in result.err) == (2, True)


def test_an_imported_ranker_ranks(provider, cli):
    header = "test_model,api_source,test_system_prompt\n"
    imported("r.csv", header + 'm,OpenAI,"{context} / {query}"\n')
    turns = [{"role": role, "content": role} for role in ("assistant", "user")]
    said = {"web_search_expected": True, "follow_up_expected": False}
    provider.always(json={"explanation": "New.", "rating": -1} | said)
    cli("mine", write_cases("log.jsonl", [turns]), "--out", "c.jsonl", "--ranker", "r.yaml")
    assert provider.requests[0].system == "AGENT_MESSAGE: assistant / user"
    assert json.loads(Path("c.jsonl").read_text())["expected"] == "web_search"


@given(st.text(st.sampled_from(" \n\t\r#:-'\"é{}a\x85\u2028"), max_size=12))
def test_any_prompt_is_kept_exactly(prompt):
    Path("j.yaml").unlink(missing_ok=True)
    section = {"system_prompt": prompt, "pass_value": "0", "fail_value": "1"}
    assert imported("g.yml", json.dumps({"j": section}))["j"].instructions == prompt


@pytest.mark.parametrize(
    ("first", "bounds"),
    [
        ("tone_prompt", ""),
        ("kindness", '"enum": [1, 2, 3]'),
        ("kindness", '"maximum": 3'),
        ("kindness", '"description": "From 1 (sour) to 3 (warm)."'),
    ],
)
@pytest.mark.parametrize("more", [(), ("p.py",)])
def test_each_template_of_a_file_becomes_a_judge_with_its_own_scale(provider, first, bounds, more):
    longer = TEMPLATE.replace("Reply", '"4": "Loving - very kind."\nReply')
    schema = SCHEMA.strip().replace('"integer",', f'"integer", {bounds}')
    source = f'{first} = """{TEMPLATE}"""\ncare = """{longer}"""\n{schema}'
    judges = imported("p.py", source, *more)
    scales = {name: [*judge.labels] for name, judge in judges.items()}
    assert scales == {first: ["1", "2", "3"], "care": ["1", "2", "3", "4"]}
    assert judges[first].reply.function.name == "tone" and judges["care"].reply.function is None
    provider.always(json={"reasoning": "Kind.", "warmth": 4, "score": 4})
    assert judges["care"].decide(task="a", submission="b").score == 4
