"""Small cohorts for the tests."""

from dataclasses import replace

import numpy as np
import pandas as pd

import omicsgpu as og
from omicsgpu.data.batches import batch_codes
from omicsgpu.data.design import design_of
from omicsgpu.device.arrays import Device
from omicsgpu.engine import stream
from omicsgpu.engine.source import Source
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.transforms.normalisation import prepared_study
from omicsgpu.transforms.preprocessing import Preprocessing
from omicsgpu.transforms.usage import usage_study

SAVED_METHODS = [name for name, spec in CATALOGUE.items() if spec.saved_types]


def frames(n_samples=40, n_features=300, *, effect=1.0, n_classes=2, counts=False, paired=False, seed=0):
    """Samples × features and a sheet, sorted by class. The first ten features differ between the classes."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n_samples) * n_classes // n_samples
    values = rng.standard_normal((n_samples, n_features))
    values[:, :10] += effect * (labels[:, None] == np.arange(10) % n_classes) * 2
    if counts:
        depth = rng.lognormal(0, 0.3, (n_samples, 1))
        level = np.r_[np.full(10, 4.0), rng.normal(3, 1.5, n_features - 10)]
        values = rng.poisson(depth * np.exp(level + values / 2))
    samples = [f"s{i:03}" for i in range(n_samples)]
    sheet = pd.DataFrame({"sample": samples, "label": np.array(["normal", "tumor", "x", "y"])[labels]})
    if paired:
        sheet["patient"] = [f"p{i % (n_samples // n_classes)}" for i in range(n_samples)]
    return pd.DataFrame(values, index=samples, columns=[f"g{j:04}" for j in range(n_features)]), sheet


def named(values):
    """Samples × features, with names that say nothing."""
    return pd.DataFrame(values).rename(index="s{:03}".format, columns="g{:04}".format)


def sheet_of(values, labels):
    return pd.DataFrame({"sample": values.index, "label": labels})


def cohort(*args, **settings):
    return read(*frames(*args, **settings))


def read(values, sheet):
    return og.read(values, samples=sheet, scale="counts" if values.to_numpy().dtype.kind == "i" else "log")


def with_genes(cohort):
    """The features as exons of 15 genes, dealt out by their numbers."""
    genes = [f"gene{int(name[1:]) % 15}" for name in cohort.feature_ids.tolist()]
    return replace(cohort, genes=np.array(genes, object))


def sets_of(cohort, train=None, normalize="cpm", device="cpu", *, thins=True):
    """A problem for each row of `train`, over the samples in the order of their IDs; by default one with them all."""
    design = design_of(cohort)
    train = np.ones((1, cohort.n_samples), bool) if train is None else train
    engine = stream.Engine(Device(device))
    if normalize == "usage":
        _, study = usage_study(with_genes(design.cohort), engine, 10 * cohort.n_samples)
    else:
        study = prepared_study(Source.of(design.cohort), engine, normalize)
    batches = None if design.centred_batches is None else batch_codes(design.centred_batches)
    thins = thins and normalize != "rank"
    return Preprocessing(normalize, thins, batches).fit(study, design.labels, design.groups, train)


def folds_of(*args, thins=False, **settings):
    [folds] = sets_of(*args, thins=thins, **settings).parts
    return folds


def files(folder, values, sheet):
    """Write a cohort as text, and return the command-line arguments that read it."""
    folder.mkdir(exist_ok=True)
    values.T.to_csv(folder / "matrix.tsv", sep="\t", index_label="feature")
    sheet.to_csv(folder / "samples.tsv", sep="\t", index=False)
    scale = [] if values.to_numpy().dtype.kind == "i" else ["--scale", "log"]
    return [str(folder / "matrix.tsv"), "--samples", str(folder / "samples.tsv"), *scale]


def small_chunks(monkeypatch, n_features):
    """Make the engine cut every matrix into chunks of this many features."""
    monkeypatch.setattr(stream, "_CHUNK_VALUES", {"cpu": 1, "cuda": 1})
    monkeypatch.setattr(stream, "_CHUNK_FEATURES", n_features)


def real(shared, name, **options):
    folder = shared / "cohorts" / name
    return og.read(folder / "matrix.tsv.gz", samples=folder / "samples.tsv", **options)


def reference(shared, name):
    return pd.read_csv(shared / "reference" / f"{name}.tsv.gz", sep="\t", index_col=0, engine="pyarrow")


def mean(result, method, metric="balanced_accuracy"):
    return result.metrics.loc[(method, metric), "mean"]


def assert_same_predictions(actual, expected, tolerance=1e-6):
    pd.testing.assert_frame_equal(actual, expected, check_exact=False, rtol=0, atol=tolerance)


OUTCOME_OPTIONS = {
    "classes": {"label": "label"},
    "value": {"value": "value"},
    "survival": {"time": "time", "event": "event"},
}


def outcome_frames(n_samples=60, n_features=80, *, genes=1.0, clinical=1.0, protein=1.0, seed=0):
    """Counts, a layer of logs, and a sheet with all three outcomes, which follow one hidden score.

    That score has a part that shows in ten genes, one in ten proteins, and one in the column `age`, each of this size.
    """
    rng = np.random.default_rng(seed)
    parts = rng.standard_normal((3, n_samples))
    logs = rng.standard_normal((2, n_samples, n_features))
    logs[:, :, :10] += parts[:2, :, None] * np.resize([1, -1], 10)
    score = np.array([genes, protein, clinical]) @ parts
    times = rng.exponential(np.exp(-score))
    ends = rng.exponential(3, n_samples)
    counts = named(rng.poisson(rng.lognormal(0, 0.3, (n_samples, 1)) * np.exp(4 + logs[0] / 2)))
    sheet = pd.DataFrame(
        {
            "sample": counts.index,
            "label": np.where(score + rng.logistic(size=n_samples) / 2 > 0, "tumor", "normal"),
            "value": 50 + 10 * (score + rng.standard_normal(n_samples)),
            "time": np.minimum(times, ends).round(2),
            "event": (times < ends).astype(int),
            "age": np.where(rng.random(n_samples) < 0.05, np.nan, (60 + 10 * parts[2]).round()),
            "site": rng.choice(["left", "right", "both", ""], n_samples, p=[0.4, 0.4, 0.15, 0.05]),
        }
    )
    return counts, named(logs[1]).rename(columns=lambda name: f"p{name[1:]}"), sheet
