import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faircall import Guard
from tests.guards import fetch, rules, serving


def blocks(term, text):
    return not Guard({"flags": {"found": {"terms": [term]}}}).check(text).allowed


def full_width(text):
    return "".join(chr(ord(c) + 0xFEE0) if c != " " else "\u3000" for c in text)


@pytest.mark.parametrize(
    ("term", "text"),
    [
        ("Kestrel", "我们的Kestrel项目"),
        ("Kestrel", "Kestrel은 비밀입니다"),
        ("Kestrel", "ที่Kestrelครับ"),
        ("Kestrel", "Kestrel's plan, kestrel.example"),
        ("Kestrel", "_Kestrel_"),
        ("Kestrel", "**Kes**trel"),
        ("Kestrel", "K\u200bes\u00adtr\U000e0020el"),
        ("o'brien", "O\u2019Brien"),
        ("o\u2019brien", "O'BRIEN"),
        ("blue heron", "**Blue** Heron"),
        ("blue heron", "<b>Blue</b> `Heron`"),
        ("blue heron", "Blue-Heron"),
        ("blue heron", "[Blue](https://birds.example/b) [Heron](h)"),
        ("blue heron", "Blue&nbsp;Heron"),
        ("blue heron", "blue\u200bheron"),
        ("blue heron", "BLUE_HERON"),
        ("blue heron", full_width("Blue Heron")),
        ("blue-heron", "blue \u2014 heron"),
        ("café", unicodedata.normalize("NFD", "Le CAFÉ.")),
        ("straße", "STRASSE"),
        ("istanbul", "\u0130stanbul"),
        ("οδος", "ΟΔΟΣ."),
        ("机密", "这是机密文件"),
        ("ลับ", "ความลับของเรา"),
        ("राम", "यह राम है"),
        ("c++", "I write C++."),
        ("f**k", "Oh f**k."),
    ],
)
def test_a_term_is_found_as_a_reader_sees_it(term, text):
    assert blocks(term, text)


@pytest.mark.parametrize(
    ("term", "text"),
    [
        ("heron", "herons"),
        ("cafe", "café"),
        ("кот", "который"),
        ("राम", "आराम"),
        ("कम", "कमी"),
        ("رب", "عربي"),
        ("אור", "מאורע"),
        ("사과", "사과문"),
        ("ვინ", "ღვინო"),
        ("viet", "vietạ"),
        ("123", "41234"),
        ("--force", "Use force."),
    ],
)
def test_a_longer_word_that_holds_it_passes(term, text):
    assert not blocks(term, text)


@given(
    st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6),
    st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]),
)
def test_any_term_is_found_in_every_normal_form(term, form):
    if unicodedata.normalize("NFKD", term)[0] != " " and "\u00b4" not in term:
        assert blocks(term, f"It is {unicodedata.normalize(form, term)} here.")


def test_a_slow_pattern_meets_the_timeout_while_the_server_answers():
    slow = rules(flags={"slow": {"pattern": r"(a|aa)+$"}}, timeout=2, on_error="allow")
    with serving(checks=[slow]) as url, ThreadPoolExecutor(1) as pool:
        checking = pool.submit(fetch, url, "/v1/check/rules", {"input": "a" * 200 + "!"})
        answered = 0
        while not checking.done():
            answered += fetch(url, "/health")[0] == 200
    found = checking.result()[1]
    assert (found["allowed"], found["error"]["kind"]) == (False, "timeout")
    assert answered > 20
