"""Log-probabilities, and thresholds on them."""

import pytest
from pytest import approx

import faircall
from tests.samples import JUDGE, MODEL, RULES, TOPIC


def decided(provider, document, *tokens):
    provider.always(logprobs=[(t, {}) if isinstance(t, str) else t for t in tokens])
    return faircall.load(document).decide("x")


def likely(verdict):
    return {label: p for label, p in verdict.probabilities.items() if p}


def scale(low, high):
    return JUDGE | {"scale": {low: "Low.", high: "High."}}


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_they_are_read_at_the_score_and_spellings_are_summed(provider, api):
    judge = JUDGE | {"model": {"name": MODEL, "api": api}}
    reason = ('{"reason":"', ("4", {"1": 0.45}), ' paragraphs","score":')
    verdict = decided(provider, judge, *reason, ("4", {" 4": 0.1, "5": 0.3}), "}")
    assert likely(verdict) == approx({"4": 0.7, "5": 0.3})
    assert (verdict.mean, verdict.confidence) == approx((4.3, 0.7))


def test_a_negative_score_is_read_over_two_tokens(provider):
    tokens = ('{"score":', ("-", {"2": 0.2}), ("3", {"1": 0.25}), "}")
    verdict = decided(provider, scale(-5, 5), *tokens)
    assert likely(verdict) == approx({"-3": 0.6, "-1": 0.2, "2": 0.2})
    assert verdict.mean == approx(-1.6)


def test_a_minus_sign_joined_to_the_colon_counts(provider):
    tokens = ('{"score', ('":', {'":-': 0.4}), ("1", {"0": 0.5}), "}")
    assert likely(decided(provider, scale(-1, 1), *tokens)) == approx(
        {"-1": 0.4, "0": 0.3, "1": 0.3}
    )


def test_much_weight_on_an_unfinished_score_leaves_the_spread_unknown(provider):
    tokens = ('{"score', ('":', {'":-': 0.4}), ("1", {"0": 0.5}), "}")
    verdict = decided(provider, scale(-5, 5), *tokens)
    assert (verdict.score, verdict.probabilities, verdict.mean) == (1, None, None)


@pytest.mark.parametrize(
    ("tokens", "wanted"),
    [
        ([("10", {"9": 0.2, "1": 0.1}), "}"], {"10": 0.7, "9": 0.2, "1": 0.1}),
        ([("1", {"9": 0.2}), ("0", {"}": 0.25}), "}"], {"10": 0.6, "9": 0.2, "1": 0.2}),
        ([("1", {}), ("}", {"0": 0.25})], {"1": 0.75, "10": 0.25}),
    ],
)
def test_ten_is_told_from_one(provider, tokens, wanted):
    assert likely(decided(provider, scale(1, 10), '{"score":', *tokens)) == approx(wanted)


def test_a_first_digit_is_not_taken_for_a_score(provider):
    assert decided(provider, scale(1, 10), '{"score":', ("9", {"1": 0.4}), "}").mean is None


def test_labels_that_share_a_first_token_are_told_apart(provider):
    tokens = ('{"label":"', ("b", {"other": 0.5}), ("ug", {"illing": 0.2}), '"}')
    wanted = {"bug": 0.4, "billing": 0.1, "other": 0.5}
    assert likely(decided(provider, TOPIC, *tokens)) == approx(wanted)


@pytest.mark.parametrize(
    ("thresholds", "labels"), [({}, ("leak",)), ({"rude": 0.25}, ("leak", "rude"))]
)
def test_each_flag_has_its_own_probability_and_threshold(provider, thresholds, labels):
    tokens = ('{"rude":', ("false", {"true": 0.3}), ',"leak":', ("true", {"false": 0.1}), "}")
    verdict = decided(provider, RULES | {"thresholds": thresholds}, *tokens)
    assert (verdict.labels, verdict.probabilities) == (labels, approx({"rude": 0.3, "leak": 0.9}))


def test_a_model_that_gives_none_has_none(provider):
    verdict = faircall.load(JUDGE | {"model": "anthropic/claude-haiku-5-5"}).decide("x")
    assert (verdict.probabilities, verdict.mean, verdict.confidence) == (None, None, None)


@pytest.mark.parametrize(
    ("others", "probabilities"),
    [({' "': 0.9, "1": 0.044}, None), ({' "': 0.2, "false": 0.2}, approx({"rude": 0.75}))],
)
def test_labels_that_hold_little_of_the_mass_have_no_probability(provider, others, probabilities):
    verdict = decided(provider, RULES | {"flags": ["rude"]}, '{"rude":', ("true", others), "}")
    assert (verdict.labels, verdict.probabilities) == (("rude",), probabilities)
