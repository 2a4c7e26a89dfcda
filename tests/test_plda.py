import numpy as np
import pytest

import omicsgpu as og
from omicsgpu.methods.classify.poisson_sizes import POWERS, SIZE_FACTORS
from tests import cohorts

KINDS = dict(zip(("mle", "deseq", "quantile"), SIZE_FACTORS, strict=True))


@pytest.mark.parametrize("kind", KINDS)
def test_matches_poiclaclu(shared, kind, device):
    counts, samples, summary, ratios, predictions, sizes = (
        cohorts.reference(shared, name)
        for name in (
            "counts",
            "samples",
            "splda_summary",
            "splda_ds",
            "splda_predictions",
            "splda_size_factors",
        )
    )
    train, test = (counts.T[samples["split"] == part] for part in ("train", "test"))
    configurations = summary[summary["type"] == kind]
    assert len(configurations) == 6
    for name, row in configurations.iterrows():
        model = og.PoissonLDA(
            size_factor=KINDS[kind], power=bool(row["transform"]), rho=row["rho"], device=device
        )
        model.fit(train, samples["class"][train.index])
        assert model.alpha_ == pytest.approx(row["alpha"], rel=1e-12)
        np.testing.assert_allclose(model.ratios_.T, ratios[[f"{name}_N", f"{name}_T"]], rtol=1e-8)
        assert np.count_nonzero((model.ratios_ != 1).any(axis=0)) == row["n_features"]
        expected = predictions[predictions["config"] == name].loc[test.index]
        discriminants = expected[["disc_N", "disc_T"]].to_numpy()
        if kind == "quantile":
            # PoiClaClu divides a test sample's quartile by a sum of training quartiles not raised to 1.
            quartiles = [np.quantile(part**model.alpha_, 0.75, axis=1).clip(1) for part in (train, test)]
            excess = sizes.loc[test.index, name.rpartition("_")[0]] - quartiles[1] / quartiles[0].sum()
            discriminants = discriminants + np.outer(excess, model.ratios_ @ (train**model.alpha_).sum())
        else:
            assert list(model.predict(test)) == list(expected["predicted"])
        np.testing.assert_allclose(model.discriminants(test), discriminants, rtol=1e-8)


@pytest.mark.parametrize(("spread", "level"), [(0, 3), (0.2, 5), (1, 2), (3, -2)])
def test_bisection_finds_the_best_of_all_powers(spread, level):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(level, 1, 200) + rng.normal(0, spread, (20, 200))))
    misfits = []
    for power in POWERS:
        values = counts[:, counts.any(axis=0)] ** power
        expected = np.outer(values.sum(axis=1), values.sum(axis=0)) / values.sum()
        misfits.append(abs(((values - expected) ** 2 / expected).sum() - 19 * 199))
    assert og.PoissonLDA(rho=0).fit(counts, np.arange(20) % 2).alpha_ == POWERS[np.argmin(misfits)]


def test_tuning_keeps_the_markers_and_drops_most_of_the_rest():
    counts, sheet = cohorts.frames(60, 1000, effect=0.8, counts=True)
    new, truth = cohorts.frames(200, 1000, effect=0.8, counts=True, seed=1)
    model = og.PoissonLDA().fit(counts, sheet["label"])
    used = (model.ratios_ != 1).any(axis=0)
    assert used[:10].sum() >= 5 > 100 * used[10:].mean()
    assert model.score(new, truth["label"]) > og.PoissonLDA(rho=0).fit(counts, sheet["label"]).score(
        new, truth["label"]
    )


def test_the_probabilities_are_tempered_but_keep_the_discriminants_class():
    counts, sheet = cohorts.frames(80, effect=0, counts=True, n_classes=3)
    model = og.PoissonLDA(rho=0).fit(counts[::2], sheet["label"][::2])
    probabilities, discriminants = model.predict_proba(counts[1::2]), model.discriminants(counts[1::2])
    assert np.ptp(discriminants, axis=1).mean() > 5
    assert probabilities.max(axis=1).mean() < 0.5
    assert (probabilities.argmax(axis=1) == discriminants.argmax(axis=1)).all()


@pytest.mark.parametrize(
    ("counts", "normalize", "message"),
    [(False, None, "needs raw counts.*log"), (True, "rank", "--normalize rank")],
)
def test_only_counts_are_accepted(counts, normalize, message):
    with pytest.raises(og.InputError, match=message):
        og.evaluate(cohorts.cohort(counts=counts), methods="plda", normalize=normalize)


@pytest.mark.parametrize("settings", [{"rho": -1}, {"rho": np.nan}, {"size_factor": "tmm"}, {"seed": -1}])
def test_bad_settings_are_named(settings):
    counts, sheet = cohorts.frames(counts=True)
    with pytest.raises(og.InputError, match=next(iter(settings))):
        og.PoissonLDA(**settings).fit(counts, sheet["label"])


def test_the_cervical_cohort(shared):
    assert cohorts.mean(og.evaluate(cohorts.real(shared, "cervical"), methods="plda"), "plda") > 0.88
