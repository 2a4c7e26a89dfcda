"""Unequal classes get a threshold for equal priors, and the classifier that is validated is the one served."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

import omicsgpu as og
from omicsgpu.device.arrays import Device, to_host
from omicsgpu.primitives.leave_out import optimism
from omicsgpu.primitives.products import InnerProducts
from tests import cohorts


def unequal(seed, n_new=0):
    rng = np.random.default_rng(seed)
    tumor = np.r_[np.arange(110) < 10, np.arange(n_new) % 2 == 1]
    values = rng.normal(size=(len(tumor), 1000))
    values[:, :20] += 1.1 * tumor[:, None]
    values = cohorts.named(values)
    return values, cohorts.sheet_of(values, np.where(tumor, "tumor", "normal"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", ["auto", "svm", "dca-svm", "gra-gp", "pca-svm", "ica-svm", "pls-lr", "snr-svm", "snr-knn"]
)
def test_at_ten_to_one_neither_class_is_given_up(method):
    results = [og.evaluate(cohorts.read(*unequal(seed)), methods=method, repeats=1) for seed in range(6)]
    rates = [
        np.mean([cohorts.mean(own, method, name) for own in results])
        for name in ("sensitivity", "specificity")
    ]
    assert min(rates) > 0.6
    # No threshold can call a sample that has none of the small class among its five neighbours.
    assert np.ptp(rates) < 0.25 or method == "snr-knn"


def test_priors_training_leaves_the_lean():
    result = og.evaluate(cohorts.read(*unequal(0)), methods="svm", repeats=1, priors="training")
    assert cohorts.mean(result, "svm", "sensitivity") < 0.2


@pytest.mark.parametrize("method", ["svm", "gra-gp"])
def test_train_prints_what_the_model_serves(method):
    gaps = []
    for seed in range(6):
        values, sheet = unequal(seed, 400)
        model = og.train(cohorts.read(values[:110], sheet), method=method)
        served = (model.predict(values[110::2])["predicted"] == "normal").mean()
        gaps.append(served - model.about["metrics"][method]["specificity"]["mean"])
    assert abs(np.mean(gaps)) < 0.06


@pytest.mark.parametrize("size", [1, 3])
def test_optimism_is_what_leaving_a_group_out_costs(device, size):
    """With this many features every sample is a support vector, and the span rule is exact."""
    values, labels = np.random.default_rng(0).normal(size=(24, 3000)), np.arange(24) % 4 == 0
    kernel, groups = values @ values.T, np.arange(24) // size
    svm = SVC(kernel="precomputed", tol=1e-10).fit(kernel, labels)
    duals = np.zeros((1, 1, 24))
    duals[0, 0, svm.support_] = svm.dual_coef_
    margins = svm.decision_function(kernel)
    put = Device(device).put
    losses = to_host(optimism(InnerProducts(put(kernel)), put(duals), put(duals[0] != 0), groups, 3000))
    for group in range(24 // size):
        kept = groups != group
        svm.fit(kernel[np.ix_(kept, kept)], labels[kept])
        assert_allclose(
            (margins - losses[0, 0])[~kept], svm.decision_function(kernel[np.ix_(~kept, kept)]), atol=1e-4
        )


def test_one_shared_inverse_gives_what_each_problems_own_does(device):
    rng, put = np.random.default_rng(0), Device(device).put
    values, support = rng.normal(size=(30, 200)), rng.random((12, 30)) < 0.8
    support[0] = True
    values -= values.mean(axis=0)
    products, duals = (
        InnerProducts(put(values @ values.T)),
        put(rng.normal(size=(12, 1, 30)) * support[:, None]),
    )
    together = to_host(optimism(products, duals, put(support), np.arange(30), 200))
    for one in map(slice, range(12), range(1, 13)):
        assert_allclose(
            together[one],
            to_host(optimism(products, duals[one], put(support[one]), np.arange(30), 200)),
            1e-7,
        )


@pytest.mark.parametrize("method", cohorts.SAVED_METHODS)
def test_the_test_cohort_gets_what_predict_gives(method):
    counts, sheet = cohorts.frames(60, 80, effect=0.5, counts=True)
    training, new = cohorts.read(counts[14::2], sheet), cohorts.read(counts[1::2], sheet)
    tested = og.evaluate(training, test=new, methods=method).predictions
    served = og.train(training, method=method).predict(new)
    columns = ["sample", "predicted", "p_normal", "p_tumor"]
    cohorts.assert_same_predictions(
        tested[columns].astype({"sample": str}), served[columns].astype({"sample": str}), 1e-9
    )


def test_the_estimator_is_the_saved_model():
    values, sheet = cohorts.frames(60, effect=0.5)
    fitted = og.AutoClassifier().fit(values[14::2], sheet["label"][14::2])
    served = og.train(cohorts.read(values[14::2], sheet)).predict(values[1::2])
    assert_allclose(fitted.predict_proba(values[1::2]), served.filter(regex="^p_"), rtol=0, atol=1e-6)


def test_a_method_of_another_library_cannot_be_trained():
    with pytest.raises(og.InputError, match="cannot be saved"):
        og.train(cohorts.cohort(), method="gra-knn")
