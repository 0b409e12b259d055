import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

import faircall
from tests.simulated import FLAG, labelled, scored

SCALE = {"scale": {1: "Low.", 5: "High."}}
CHOICE = {"choice": ["a", "b", "c"]}
few = settings(max_examples=20)


def pairs_of(values):
    return st.lists(st.tuples(values, values), min_size=3, max_size=30)


def same(metric, reference):
    assert metric.value == (None if math.isnan(reference) else pytest.approx(reference))
    if metric.low is not None:
        assert metric.low <= metric.value <= metric.high


@few
@given(pairs_of(st.booleans()))
@pytest.mark.filterwarnings("ignore")
def test_flag_metrics_match_scikit_learn(pairs):
    expected, actual = zip(*pairs, strict=True)
    run = scored(FLAG, expected, actual)
    same(run.metrics["precision"], sk.precision_score(expected, actual, zero_division=np.nan))
    same(run.metrics["recall"], sk.recall_score(expected, actual, zero_division=np.nan))
    same(run.metrics["f1"], sk.f1_score(expected, actual, zero_division=np.nan))
    same(run.metrics["accuracy"], sk.accuracy_score(expected, actual))
    tn, fp, fn, tp = sk.confusion_matrix(expected, actual, labels=[False, True]).ravel()
    counts = run.quality.counts
    assert (counts.tp, counts.fp, counts.tn, counts.fn) == (tp, fp, tn, fn)


@few
@given(pairs_of(st.sampled_from("abc")))
@pytest.mark.filterwarnings("ignore")
def test_choice_metrics_are_macro_means(pairs):
    expected, actual = zip(*pairs, strict=True)
    run = scored(CHOICE, expected, actual)
    options = {"average": "macro", "zero_division": np.nan}
    same(run.metrics["precision"], sk.precision_score(expected, actual, **options))
    same(run.metrics["recall"], sk.recall_score(expected, actual, **options))
    same(run.metrics["f1"], sk.f1_score(expected, actual, **options))
    same(run.metrics["b.recall"], sk.recall_score(expected, actual, labels=["b"], **options))


@few
@given(pairs_of(st.integers(1, 5)))
@pytest.mark.filterwarnings("ignore")
def test_scale_metrics_match_scikit_learn_and_scipy(pairs):
    expected, actual = zip(*pairs, strict=True)
    run = scored(SCALE, expected, actual)
    kappa = sk.cohen_kappa_score(expected, actual, weights="quadratic", labels=range(1, 6))
    same(run.metrics["kappa"], kappa)
    same(run.metrics["spearman"], stats.spearmanr(expected, actual).statistic)
    same(run.metrics["mae"], sk.mean_absolute_error(expected, actual))
    same(run.metrics["bias"], np.mean(actual) - np.mean(expected))
    same(run.metrics["within_one"], np.mean([abs(e - a) <= 1 for e, a in pairs]))


def test_fractional_labels_are_not_rounded():
    run = scored(SCALE, [1.5, 2.25, 4.75], [1, 3, 5])
    assert run.metrics["mae"].value == pytest.approx(0.5)
    assert run.exact_match_count == 2


def test_an_ungrouped_share_has_wilsons_interval():
    accuracy = scored(FLAG, [True] * 40, [True] * 29 + [False] * 11).metrics["accuracy"]
    wilson = stats.binomtest(29, 40).proportion_ci(method="wilson")
    assert (accuracy.low, accuracy.high) == pytest.approx((wilson.low, wilson.high), abs=1e-5)


def test_a_perfect_score_still_has_an_interval():
    labels = [1, 2, 3, 4, 5] * 6
    found = scored(SCALE, labels, labels).metrics
    assert found["kappa"].low < 0.95
    assert found["mae"].high > 0.1
    assert found["accuracy"].low < 0.9


@pytest.mark.parametrize(("document", "name"), [(FLAG, "accuracy"), (SCALE, "mae")])
def test_paraphrases_are_worth_about_one_case(document, name):
    chance = random.Random(1)
    values = [True, False] if document is FLAG else [1, 3, 5]
    expected, actual = ([chance.choice(values) for _ in range(40)] for _ in range(2))

    def width(copies, grouped):
        groups = {"group": list(range(40)) * copies} if grouped else {}
        found = scored(document, expected * copies, actual * copies, **groups).metrics[name]
        return found.high - found.low

    assert width(5, grouped=True) == pytest.approx(width(1, grouped=False), rel=0.12)
    assert width(5, grouped=False) < 0.55 * width(1, grouped=False)


def test_repeats_do_not_narrow_an_interval():
    decision = faircall.load(FLAG | {"model": lambda text: text.endswith(("1", "2", "3"))})
    once, often = (faircall.evaluate(decision, labelled([True] * 30), repeat=n) for n in (1, 5))
    assert often.count == 150
    assert often.metrics["recall"].n == 30
    assert often.metrics["recall"].low == pytest.approx(once.metrics["recall"].low)


def test_the_baseline_always_guesses_the_commonest_label():
    expected = ["a"] * 6 + ["b"] * 3 + ["c"]
    quality = scored(CHOICE, expected, expected).quality
    assert quality.baseline_answer == ("a",)
    assert quality.baseline["accuracy"] == pytest.approx(0.6)
    assert quality.baseline["f1"] == pytest.approx(
        sk.f1_score(expected, ["a"] * 10, average="macro")
    )


def test_intervals_do_not_depend_on_the_order_of_cases():
    cases = labelled([1, 2, 3, 4, 5] * 5)
    decision = faircall.load(SCALE | {"model": lambda text: 1 + int(text[5:]) % 4})
    forward, backward = (faircall.evaluate(decision, c).metrics for c in (cases, cases[::-1]))
    assert forward["kappa"].low == pytest.approx(backward["kappa"].low)
