"""The metrics of values and survival: against R, against their definitions, and on noise."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, r2_score

from omicsgpu.data.outcome import Classes, Survival, Values
from omicsgpu.evaluation import metrics, survival_metrics
from omicsgpu.evaluation.results import Validation, all_held_out
from omicsgpu.evaluation.risk_groups import RiskGroups, curve_of
from omicsgpu.evaluation.scoring import SCORINGS, headline_by_repeat, headline_name
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.heads import SurvivalHead, ValueHead, fit_head
from omicsgpu.study.splits import Splits

pytestmark = pytest.mark.filterwarnings("error")
R = Path(__file__).parent / "r"
AT_ZERO = SurvivalHead(np.ones(1), np.ones(1), 0.0)


def validation_of(outcome, splits, predictions, groups=None):
    everyone = np.arange(len(outcome.codes))
    baseline = [
        SCORINGS[outcome.kind].baseline(
            outcome, split.train if len(split.train) else everyone, len(split.test)
        )
        for split in splits
    ]
    return Validation(
        outcome, everyone, everyone if groups is None else groups, splits, predictions, baseline, 0
    )


def scored(outcome, scores, splits=None, groups=None, head=None):
    splits = splits or all_held_out(len(scores))
    head = head or fit_head(outcome, scores)
    return validation_of(
        outcome, splits, {"a": [Prediction(scores[s.test, None], head=head) for s in splits]}, groups
    )


def drawn(kind, rng, size):
    """With ties."""
    if kind == "value":
        return Values(rng.integers(0, 20, size) * 1.0)
    return Survival(rng.integers(0, 12, size) * 1.0, rng.random(size) < 0.6)


@pytest.fixture(scope="module")
def from_r():
    """tests/r/survival.R wrote these. Times and scores have ties."""
    samples = pd.read_csv(R / "survival_samples.tsv", sep="\t")
    expected = pd.read_csv(R / "survival_metrics.tsv", sep="\t", index_col=0)["value"]
    return Survival(samples["time"].to_numpy(float), samples["event"].to_numpy(bool)), samples, expected


@pytest.mark.parametrize("block", [100, 1 << 20])
def test_concordance_and_the_brier_score_are_those_of_r(from_r, block, monkeypatch):
    monkeypatch.setattr(survival_metrics, "_BLOCK_PAIRS", block)
    outcome, samples, expected = from_r
    scores = samples["score"].to_numpy()
    validation = scored(outcome, scores)
    found = validation.metrics_table()["mean"]
    assert validation.scoring.record() == {"horizon": expected["horizon"]}
    for name in ("concordance", "uno_concordance", "brier"):
        assert found["a", name] == pytest.approx(expected[name], abs=1e-12)
    assert found["kaplan-meier", "brier"] == pytest.approx(expected["brier_of_kaplan_meier"], abs=1e-12)

    splits = Splits.of(samples["fold"].to_numpy()[None] - 1)
    folded = scored(outcome, scores, splits)
    quick = headline_by_repeat(outcome, splits, Prediction.joined(folded.predictions["a"]))
    within = [folded.resampled["a"]["concordance"][0], *quick]
    assert within == pytest.approx([expected["concordance_within_folds"]] * 2, abs=1e-12)


def test_kaplan_meier_and_the_log_rank_test_are_those_of_r(from_r):
    outcome, samples, expected = from_r
    times, chances = survival_metrics.kaplan_meier(outcome.time, outcome.event)
    assert chances[np.searchsorted(times, outcome.time)] == pytest.approx(samples["kaplan_meier"], abs=1e-12)
    curve = curve_of(outcome)
    assert curve.chances[1:] == pytest.approx(chances, abs=1e-12)
    band = np.array([curve.low, curve.high])[:, curve.times == 5].ravel()
    assert band == pytest.approx(expected[["low_at_5", "high_at_5"]], abs=1e-12)
    groups = RiskGroups.of(scored(outcome, samples["score"].to_numpy(), head=AT_ZERO), "a")
    assert groups.log_rank_p == pytest.approx(expected["log_rank_p"], rel=1e-9)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-12, 0), (1, 1e6)])
def test_the_metrics_of_values_follow_their_definitions_in_any_units(unit, offset):
    rng = np.random.default_rng(0)
    truth = rng.standard_normal(60)
    guess = truth + rng.standard_normal(60)
    fold = np.arange(60) % 3
    outcome = Values(truth * unit + offset)
    validation = scored(outcome, guess * unit + offset, Splits.of(fold[None]), head=ValueHead(unit))
    centred = [own - (np.bincount(fold, own) / 20)[fold] for own in (truth, guess)]
    expected = [
        r2_score(truth, guess),
        np.corrcoef(centred)[0, 1],
        mean_absolute_error(truth, guess) * unit,
        np.mean(abs(truth - guess) <= 1),
    ]
    found = validation.metrics_table()["mean"]
    assert found["a"].tolist() == pytest.approx(expected, rel=1e-8, abs=0)
    assert found["mean", "r2"] < 0 == found["mean", "correlation"]


@pytest.mark.parametrize("kind", ["value", "survival"])
def test_a_resample_is_the_cohort_with_patients_repeated(kind):
    rng = np.random.default_rng(1)
    outcome = drawn(kind, rng, 40)
    scores = rng.integers(0, 6, 40) * 1.0
    validation = scored(outcome, scores, groups=np.arange(40) // 2)
    copies = np.arange(40).repeat(validation.weights[:, 7].astype(int))
    name = headline_name(outcome)
    repeated = scored(outcome.take(copies), scores[copies])
    assert validation.resampled["a"][name][7] == pytest.approx(repeated.resampled["a"][name][0], abs=1e-12)


@pytest.mark.parametrize("kind", ["value", "survival"])
def test_the_quick_headline_takes_an_outcome_for_each_split(kind):
    rng = np.random.default_rng(2)
    outcomes = drawn(kind, rng, (2, 31))
    scores = rng.integers(0, 6, 31) * 1.0
    fold_of = rng.integers(-1, 3, (2, 31))
    splits = Splits.of(fold_of)
    prediction = Prediction(scores[np.nonzero(splits.test)[1], None])
    alone = [scored(outcomes.row(row), scores, Splits.of(fold_of[[row]])).resampled["a"] for row in range(2)]
    expected = [own[headline_name(outcomes)][0] for own in alone]
    assert headline_by_repeat(outcomes.rows(splits.repeats - 1), splits, prediction) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("outcome", "fold_of", "expected"),
    [
        (Survival(np.arange(4.0), np.zeros(4, bool)), [0, 0, 1, 1], np.nan),
        (Survival(np.zeros(4), np.ones(4, bool)), [0, 0, 1, 1], np.nan),
        (Survival(np.arange(4.0), np.ones(4, bool)), [0, 1, 2, 3], np.nan),
        (Survival(np.arange(4.0), np.arange(4) < 2), [0, 0, 1, 1], 0.5),
        (Values(np.full(4, 0.1)), [0, 0, 1, 1], np.nan),
        (Values(np.array([0.0, 2, 0, 2])), [0, 1, 2, 3], 0),
    ],
)
def test_degenerate_folds_give_chance_or_nothing(outcome, fold_of, expected):
    splits = Splits.of(np.array([fold_of]))
    validation = scored(outcome, np.ones(4), splits)
    found = validation.metrics_table().loc[("a", headline_name(outcome)), "mean"]
    [quick] = headline_by_repeat(outcome, splits, Prediction(np.ones((4, 1))))
    assert [found, quick] == pytest.approx([expected] * 2, nan_ok=True)
    if outcome.kind == "survival":
        assert np.isnan(RiskGroups.of(validation, "a").log_rank_p)


def test_a_patient_counts_once_in_the_group_that_most_repeats_gave():
    outcome = Survival(np.array([1.0, 1, 2, 3, 4]), np.ones(5, bool))
    scores = np.array([[1, -1, -1, 1, -1], [1, -1, 1, -1, -1], [-1, -1, 1, -1, -1]], float)
    splits = Splits.of(np.array([[0, 0, 0, 1, 1]] * 3))
    predictions = [Prediction(scores[split.repeat - 1, split.test, None], head=AT_ZERO) for split in splits]
    groups = RiskGroups.of(validation_of(outcome, splits, {"a": predictions}, np.array([0, 0, 1, 2, 3])), "a")
    assert (groups.high.time.tolist(), groups.low.time.tolist()) == ([1, 2], [3, 4])


def test_what_expression_adds_to_classes_allows_for_the_folds_training_each_other():
    rng = np.random.default_rng(3)
    splits = Splits.of(np.arange(60)[None] % 3)
    both = [[Prediction(rng.random((20, 2))) for _ in splits] for _ in range(2)]
    outcome = Classes(np.arange(60) % 2, ("a", "b"), 1)
    plain, joint = (
        validation_of(outcome, splits, dict(zip(titles, both, strict=True))).differences_table().iloc[-1]
        for titles in (["svm", "auto"], ["auto+clinical", "clinical"])
    )
    assert joint["mean"] == -plain["mean"] != 0
    assert joint["high"] - joint["low"] == pytest.approx(2**0.5 * (plain["high"] - plain["low"]))


def _learned_from_noise(kind, seed):
    """Two ridge-like methods, cross-validated on 60 patients who each have two copies of one sample."""
    rng = np.random.default_rng(seed)
    patients = np.arange(120) // 2
    if kind == "value":
        outcome = Values(rng.standard_normal(60)[patients])
        targets = outcome.values
    else:
        outcome = Survival(rng.exponential(size=60)[patients], (rng.random(60) < 0.8)[patients])
        targets = outcome.event - 0.8 * outcome.time
    splits = Splits.of(np.array([rng.permutation(60)[patients] % 4 for _ in range(2)]))
    head = ValueHead(2.0) if kind == "value" else AT_ZERO
    predictions = {}
    for name in "ab":
        values = rng.standard_normal((60, 80))[patients]
        predictions[name] = [
            Prediction(values[s.test] @ values[s.train].T @ targets[s.train, None] / 1e3, head=head)
            for s in splits
        ]
    everyone = np.arange(120)
    return Validation(outcome, everyone, patients, splits, predictions, [], seed)


@pytest.mark.parametrize(
    ("kind", "metric", "chance"), [("value", "correlation", 0), ("survival", "concordance", 0.5)]
)
def test_cross_validated_noise_passes_for_a_finding_about_once_in_twenty(kind, metric, chance, monkeypatch):
    monkeypatch.setattr(metrics, "RESAMPLES", 200)
    alarms = []
    for seed in range(120):
        validation = _learned_from_noise(kind, seed)
        _, low, high = validation.metrics_table().loc["a", metric]
        difference = validation.differences_table().set_index("metric").loc[metric]
        alarms.append([not low <= chance <= high, not difference["low"] <= 0 <= difference["high"]])
        if kind == "survival":
            alarms[-1].append(RiskGroups.of(validation, "a").log_rank_p < 0.05)
    assert np.mean(alarms) > 0 and (np.mean(alarms, axis=0) < 0.09).all()
