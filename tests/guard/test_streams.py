import asyncio
import re
import threading
from itertools import accumulate, pairwise

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from faircall import Blocked, Guard, InputError, Verdict
from faircall.core.messages import Usage
from faircall.guard import guarded
from tests.guards import MESSAGE, PHONE, terms
from tests.samples import RULES


def model_guard(finds="SECRET", read=None, **policy):
    """A guard whose model is a function, so that no pattern is known to it."""

    async def model(text):
        if read is not None:
            read.append(text)
        return ["leak"] if re.search(finds, text) else []

    return Guard(RULES | {"model": model, "guard": {"message": MESSAGE, **policy}})


def run(guard, chunks, **options):
    """The parts released, and the Check that stopped the stream, if any."""
    parts = []
    try:
        for part in guard.stream(chunks, **options):
            parts.append(part)
    except Blocked as blocked:
        return parts, blocked.check
    return parts, None


@st.composite
def chunked(draw, pieces):
    text = "".join(draw(st.lists(st.sampled_from(pieces), max_size=24)))
    cuts = draw(st.one_of(st.just(range(len(text))), st.lists(st.integers(0, len(text)))))
    return [text[a:b] for a, b in pairwise([0, *sorted(cuts), len(text)])]


def assert_no_leak(guard, pattern, chunks, **options):
    text = "".join(chunks)
    parts, check = run(guard, chunks, **options)
    if found := re.search(pattern, text):
        assert check.status == "fail"
        assert text[: found.start()].startswith("".join(parts))
    else:
        assert (check, "".join(parts)) == (None, text)


GAPS = [" ", ". ", "\n", "\n\n", "! ", "x" * 1990]
PATTERNS = [
    r"(?i)\bab\s+c\b",
    r"a\. b\. c",
    r"a[\s\S]*?c",
    r"a.*c",
    r"(?<=b\. )a\. c",
    r"a(?=\. b\. c)",
    r"a\.(?! b\. c)",
    r"(a|b)\. \1\. \1",
    r"b\n$",
    r"(?m)^a\W+b$",
    r"^b",
    r"(?>a\W+)++c",
    r"(a)?\. (?(1)b\. c|c\. c)",
    r"a(\W+b){2,3}",
    r"a(?<=a(?=\. b\. c))",
]


@pytest.mark.parametrize("pattern", PATTERNS)
@settings(max_examples=30)
@given(chunks=chunked(["a", "b", "c", "a. ", "b. ", "c. ", "ab\n", "b\n", *GAPS[:5]]))
def test_no_character_of_a_pattern_is_released_however_the_text_is_cut(pattern, chunks):
    assert_no_leak(Guard({"flags": {"found": {"pattern": pattern}}}), pattern, chunks)


@given(chunks=chunked(["blue", "heron", "blue\n", "herons", "020", "7946", "0958", *GAPS[:5]]))
@example(chunks=list("Fine. A blue\n\nheron. Call 020. 7946. 0958."))
def test_terms_and_numbers_are_held_across_sentences(chunks):
    assert_no_leak(Guard(terms()), rf"\bblue\s+heron\b|{PHONE}", chunks)


@given(chunks=chunked(["SECRET", "SEC", "RET", "Hello", "020. 7946\n0958", "é。語", *GAPS]))
@example(chunks=["x" * 1997 + "SEC", "RET"])
def test_no_character_of_what_a_model_finds_is_released(chunks):
    finds = r"SECRET|020\. 7946\n0958"
    assert_no_leak(model_guard(finds), finds, chunks)


@given(chunks=chunked(["Mix it. ", "Light it. ", "Hello. ", "\n"]))
@example(chunks=["Hello. ", "Mix it. ", "Light it. ", "Hello."])
def test_by_default_no_part_of_a_violation_that_takes_two_sentences_is_released(chunks):
    finds = r"Mix it\. Light it"
    assert_no_leak(model_guard(finds), finds, chunks)


FAR = ["Mix it. ", "Light it. ", "Hello. ", "Wait a little. " * 60, "\n\n", "x" * 1990]
WIDE = [
    "**Blue** ",
    "\uff28eron",
    "heron\u0301",
    "blue\u2014",
    "heron. ",
    "\ufb01sh ",
    "OPS-",
    "12",
]
WHOLE_TEXT_RULES = {
    "two far parts": lambda text: bool(re.search("Mix it.*Light it", text, re.DOTALL)),
    "a count": lambda text: text.count("Hello") > 2,
    "an ending": lambda text: text.endswith("Mix it. "),
    "nothing": lambda text: False,
}


@settings(max_examples=200)
@given(
    chunks=chunked([*FAR, *WIDE]),
    rule=st.sampled_from(sorted(WHOLE_TEXT_RULES)),
    by=st.sampled_from(["sentence", "paragraph"]),
    hold=st.sampled_from([0, 1, 500]),
    paid=st.booleans(),
)
def test_whatever_has_been_released_passes_check_as_a_whole(chunks, rule, by, hold, paid):
    async def model(text):
        return Verdict(labels=("leak",) * WHOLE_TEXT_RULES[rule](text), usage=Usage(cost=paid))

    flags = {"leak": "Leaks.", "name": {"terms": ["blue heron", "fish"], "pattern": r"OPS-\d"}}
    guard = Guard({"model": model, "flags": flags})
    parts, stopped = run(guard, chunks, by=by, hold=hold)
    assert all(guard.check(released).allowed for released in accumulate(parts))
    text = "".join(chunks)
    assert text.startswith("".join(parts)) if stopped is not None else "".join(parts) == text
    if rule != "an ending":  # Only there can more text make a blocked text pass.
        assert (stopped is None) == guard.check(text).allowed


@pytest.mark.parametrize("sentences", [3, 40, 1500])
def test_a_paid_model_reads_a_stream_at_most_five_times(provider, sentences):
    chunks = [f"This is sentence {n:04} of a reply that goes on and on. " for n in range(sentences)]
    parts, _ = run(Guard(RULES), chunks)
    assert "".join(parts) == "".join(chunks) and parts[0] == chunks[0]
    assert sum(len(seen.text) for seen in provider.requests) <= 5 * len("".join(chunks))


def test_terms_let_a_long_stream_flow_sentence_by_sentence():
    chunks = [f"This is sentence {n:04} of a reply that goes on and on. " for n in range(300)]
    assert len(run(Guard(terms()), chunks)[0]) > 250


@pytest.mark.parametrize("between", [1, 50, 200])
def test_hold_covers_a_longer_violation(between):
    span = ["Mix it. ", *["Wait. "] * between, "Light it. "]
    chunks, finds = [*["Hello. "] * 100, *span, "Bye."], r"Mix it.*Light it"
    assert_no_leak(model_guard(finds), finds, chunks, hold=len("".join(span)))


def test_patterns_alone_do_not_wait_for_the_next_sentence():
    assert run(Guard(terms()), ["One. ", "Two. ", "A swordfish."])[0] == ["One. "]


def test_text_is_released_by_sentence_or_paragraph():
    text = "Ask Dr. Who. It costs 3.50!\n\n1. Go.\n2. Stop"
    sentences = ["Ask Dr. Who. ", "It costs 3.50!\n\n", "1. Go.\n", "2. Stop"]
    assert run(model_guard(), [None, *text], hold=0) == (sentences, None)
    paragraphs = ["".join(sentences[:2]), "".join(sentences[2:])]
    assert run(model_guard(), text, by="paragraph", hold=0) == (paragraphs, None)


def test_a_sentence_is_checked_in_context_and_a_block_closes_the_source():
    read = []
    source = (word for word in ["One. ", "Two. ", "SECRET. ", "Four. ", "Five."])
    parts, check = run(model_guard(read=read), source)
    assert (parts, check.triggered, check.message) == (["One. "], ("leak",), MESSAGE)
    assert read == ["One. ", "One. Two. ", "One. Two. SECRET. "]
    assert list(source) == []


@pytest.mark.parametrize("chunk", ["A sentence of a fairly usual length, on the whole. ", "x" * 50])
def test_the_text_checked_grows_in_step_with_the_length(chunk):
    def cost(count):
        read = []
        parts, _ = run(model_guard(read=read), [chunk] * count)
        assert "".join(parts) == chunk * count
        assert len(parts) > 3
        return sum(map(len, read))

    assert cost(1600) < 250_000 + 5 * 1600 * len(chunk)


def test_an_error_or_an_endless_stream_releases_nothing_more():
    parts, check = run(model_guard(finds="("), "One. Two.")
    assert (parts, check.status) == ([], "error")
    parts, check = run(model_guard(max_chars=100), iter(lambda: " ", None))
    assert (parts, check.error.kind) == ([], "too_long")


def test_what_is_held_is_not_released_when_the_source_fails():
    def source():
        yield from ["One. ", "Two. ", "Thr"]
        raise OSError

    stream = model_guard().stream(source())
    assert next(stream) == "One. "
    with pytest.raises(OSError):
        next(stream)


def test_the_input_guard_can_run_beside_the_call():
    meeting = threading.Barrier(2, timeout=20)

    def model(text):
        meeting.wait()
        return ["leak"] if "SECRET" in text else []

    guard = Guard(RULES | {"model": model})

    @guarded(input=guard, input_first=False)
    def answer(question):
        meeting.wait()
        return question.upper()

    @guarded(input=guard, input_first=False)
    def chunks(question):
        meeting.wait()
        yield from question

    assert answer("hi") == "HI"
    assert list(chunks(question="hi")) == ["h", "i"]
    for call in (answer, chunks):
        with pytest.raises(Blocked) as blocked:
            call("SECRET")
        assert blocked.value.check.status == "fail"


def test_a_blocked_input_never_reaches_the_function():
    sent = []
    send = guarded(input=model_guard())(lambda text: sent.append(text))
    send("Hello")
    with pytest.raises(Blocked):
        send("SECRET")
    assert sent == ["Hello"]


def test_a_wrapper_takes_definitions_and_refuses_at_once_those_that_cannot_work():
    with pytest.raises(Blocked):
        guarded(input=terms().path)(lambda text: text)("A swordfish.")
    one = RULES | {"model": lambda **_: []}
    two = one | {"inputs": ["input", "output"]}
    with pytest.raises(InputError, match="given one text"):
        guarded(input=two)
    with pytest.raises(InputError, match='"input" is the reply in'):
        guarded(output=Guard(one, two))


def test_a_blocked_input_cancels_an_async_call():
    ended = []

    async def answer(question):
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(question)

    async def slowly(text):
        await asyncio.sleep(0.01)
        return ["leak"]

    with pytest.raises(Blocked):
        asyncio.run(
            guarded(input=Guard(RULES | {"model": slowly}), input_first=False)(answer)("Hello")
        )
    assert ended == ["Hello"]


def test_the_output_guard_sees_the_question_and_the_reply_whole_or_streamed():
    read = []

    async def model(question, answer):
        read.append((question, answer))
        return ["leak"] if "SECRET" in answer else []

    wrap = guarded(output=Guard(RULES | {"model": model, "inputs": ["question", "answer"]}))

    @wrap
    async def chunks(question):
        for character in "Yes. Fine. SECRET.":
            yield character

    async def collect(parts):
        async for part in chunks("Well?"):
            parts.append(part)

    with pytest.raises(Blocked):
        asyncio.run(collect(parts := []))
    assert (parts, read[0]) == (["Yes. "], ("Well?", "Yes. "))
    with pytest.raises(Blocked):
        wrap(lambda text: text.upper())("secret")
    with pytest.raises(InputError, match="cannot be checked"):
        wrap(lambda text: {"text": "SECRET"})("Hello")
