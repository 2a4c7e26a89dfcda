"""From a sample sheet to classes, patients and batches."""

from dataclasses import dataclass

import numpy as np

from omicsgpu.data.cohort import Cohort


@dataclass(frozen=True)
class Design:
    """The labelled samples of a cohort, in the order of their IDs, so that file order is forgotten.

    Attributes:
        cohort: those samples.
        classes: two or more names, sorted.
        labels: each sample's position in `classes`.
        positive: the position of the positive class; None with more than two classes.
        groups: codes from 0, numbered by first appearance. Samples that share one stay in one fold:
            a patient's, and those with the same profile.
        patients, batches: codes likewise, from the sheet alone; None where there is no such column.
            A sample with no entry has a code of its own.
        columns: the sheet's columns that served as `label`, `group` and `batch`; None for none.
        notices: what a reader of the results must know, the cohort's own notices included.
    """

    cohort: Cohort
    classes: tuple[str, ...]
    labels: np.ndarray
    positive: int | None
    groups: np.ndarray
    patients: np.ndarray | None
    batches: np.ndarray | None
    columns: dict[str, str | None]
    notices: tuple[str, ...]
