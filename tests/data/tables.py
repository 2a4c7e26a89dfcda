"""A small cohort to write in many ways, and ways to compare what is read back."""

import numpy as np
import pandas as pd

GENES = [f"g{number}" for number in range(12)]
SAMPLES = ["a1", "a2", "a3", "b1", "b2", "b3"]
LABELS = ["normal"] * 3 + ["tumor"] * 3
COUNTS = np.random.default_rng(0).integers(1, 3000, (12, 6))
SHEET = [["sample", "label"], *map(list, zip(SAMPLES, LABELS, strict=True))]


def rows_of(values=COUNTS, genes=GENES, samples=SAMPLES, corner="gene"):
    cells = np.asarray(values).tolist()
    return [[corner, *samples], *([gene, *row] for gene, row in zip(genes, cells, strict=True))]


def turned(rows):
    return [list(column) for column in zip(*rows, strict=True)]


def lines_of(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def frame():
    return pd.DataFrame(COUNTS.T, index=SAMPLES, columns=GENES, copy=True)


def assert_holds(cohort, values=COUNTS, genes=GENES, samples=SAMPLES):
    np.testing.assert_array_equal(cohort.sample_ids, list(samples))
    np.testing.assert_array_equal(cohort.feature_ids, list(genes))
    np.testing.assert_array_equal(cohort.values[:], values)
    np.testing.assert_allclose(cohort.library_size, np.sum(values, axis=0), rtol=1e-12, atol=1e-9)


def noticed(result, words):
    return any(words in message for message in result.notices)
