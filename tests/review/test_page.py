from pathlib import Path

import pytest

from tests.browser import page as page
from tests.reviewing import reviewing, rows
from tests.samples import JUDGE, RULES, SEARCH, TOPIC, write_cases, write_definition


def definition_of(document, *cases):
    write_cases("cases.jsonl", cases)
    return write_definition("decision.yaml", document, cases="cases.jsonl")


def open_page(page, client):
    page.goto(client.address)
    page.wait_for_selector("#work")


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)
        if key in ("/", "n"):
            page.wait_for_selector(".field:focus")


TWO_TOOLS = SEARCH | {"tools": {"search": "Looks up.", "book": "Books."}}
MANY = TOPIC | {"choice": [*"abcdefghijk", "zebra"]}


@pytest.mark.parametrize(
    ("document", "keys", "labels"),
    [
        (JUDGE, "Enter 4 Shift+Digit2 Shift+Digit3 Enter", [(4, None), (2, [3])]),
        (JUDGE | {"scale": {-5: "Bad.", 5: "Good."}}, "- 3 0", [(-3, None), (0, None)]),
        (JUDGE | {"scale": {0: "Bad.", 100: "Good."}}, "7 5 Enter s", [(75, None), (None, None)]),
        (RULES, "1 2 o 1 Enter 0", [(["rude"], [["leak", "rude"]]), ([], None)]),
        (TWO_TOOLS, "1 2 Enter 3", [(["book", "search"], None), ("ask", None)]),
        (MANY, "2 / z e Enter", [("b", None), ("zebra", None)]),
    ],
)
def test_every_shape_is_labelled_by_keyboard(page, document, keys, labels):
    with reviewing(definition_of(document, {"input": "a"}, {"input": "b"})) as client:
        open_page(page, client)
        press(page, keys)
        page.wait_for_selector("#end")
    assert [(row.get("expected"), row.get("also_ok")) for row in rows()] == labels


def test_accept_keep_allow_note_skip_and_undo(page, provider, cli):
    provider.always(json={"label": "bug"})
    definition = definition_of(TOPIC, *({"input": text, "expected": "other"} for text in "vwxyz"))
    cli("eval", definition)
    with reviewing(definition) as client:
        open_page(page, client)
        press(page, "a Enter b s n")
        page.keyboard.type("ask 1 user")
        press(page, "Enter 1 u")
        page.wait_for_selector("#status:text('Undone')")
        assert page.inner_text("#place") == "5 of 5"
        page.wait_for_selector("#figures div:has(dt:text('Accuracy')) b:text('0.40')")
    assert rows() == [
        {"input": "v", "expected": "bug", "labelled_by": "person"},
        {"input": "w", "expected": "other", "labelled_by": "person"},
        {"input": "x", "expected": "other", "also_ok": ["bug"], "labelled_by": "person"},
        {"input": "y", "expected": "other"},
        {"input": "z", "expected": "other", "review_note": "ask 1 user"},
    ]


def test_a_note_typed_during_a_slow_save_is_no_command(page):
    with reviewing(definition_of(TOPIC, {"input": "a"}, {"input": "b"})) as client:
        open_page(page, client)
        held = []
        page.route("**/api/label", lambda route: held.append(route))
        page.keyboard.type("1n2 bugs")
        while not held:
            page.wait_for_timeout(10)
        assert page.inner_text("#status") == "Saving…"
        held[0].continue_()
        page.wait_for_selector("#note:focus")
        press(page, "Enter")
        page.wait_for_selector("#status:text('Saved the note')")
    assert rows()[1] == {"input": "b", "review_note": "2 bugs"}


def test_a_refused_change_is_never_shown_as_saved(page):
    with reviewing(definition_of(TOPIC, {"id": "a", "input": "old words"})) as client:
        open_page(page, client)
        Path("cases.jsonl").write_text('{"id": "a", "input": "new words"}\n')
        press(page, "1")
        page.wait_for_selector("#problem")
        assert page.inner_text("#status") == "Not saved"
        assert "new words" in page.inner_text("#case")
    assert rows() == [{"id": "a", "input": "new words"}]
    assert "409" in page.complaints.pop()


def test_markup_stays_text(page, provider, cli):
    text = "</script><i id=made>x</i><img src=x> [bold]y[/bold] \x1b[31m {{z}}"
    provider.always(json={"reason": text, "label": text})
    document = TOPIC | {"instructions": text, "choice": {text: text, "b": text}, "reason": True}
    context = [{"role": "user", "content": text}]
    case = {"id": text, "input": text, "context": context, text: text, "review_note": text}
    cli("eval", definition := definition_of(document, case))
    with reviewing(definition) as client:
        open_page(page, client)
        for part in ("#case", "#model", "#options", "#details", "#instructions", "#nearby"):
            assert text in page.text_content(part)
        assert page.input_value("#note") == text
        assert page.locator("#made, img").count() == 0
