"""The Cox model that a design allows, before any feature is added: a row for each patient, and batches as strata."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from omicsgpu.data.covariates import Covariates
from omicsgpu.data.outcome import Survival
from omicsgpu.device.arrays import CPU
from omicsgpu.differential.cox_fits import PartialLikelihood, SortedRisks
from omicsgpu.differential.linear_model import LinearModel
from omicsgpu.differential.terms import Adjustment, averaging, independent, indicators
from omicsgpu.messages import InputError, counted


@dataclass(frozen=True, eq=False)
class CoxModel:
    """Rows are in the order of `risks`.

    Attributes:
        rows: each sample's row, or -1 for one that takes no part.
        strata: each row's.
        covariates: terms × rows, and `coefficients` their fit.
        terms: `survival`, then `batch` if there are strata, and the covariates' names.
    """

    risks: SortedRisks
    rows: np.ndarray
    strata: np.ndarray
    covariates: np.ndarray
    coefficients: np.ndarray
    terms: tuple[str, ...]

    def linearised(self) -> LinearModel:
        """A linear model whose slope is nearly the score: its value is each row's events, less those expected."""
        scores = self.coefficients[None] @ self.covariates
        columns = np.vstack([self.covariates, PartialLikelihood(self.risks, CPU).residuals(scores)]).T
        pooling = averaging(self.rows)[-len(self.strata) :]
        return LinearModel(pooling, self.strata, columns, np.eye(columns.shape[1])[-1:], self.terms)


def _counted_samples(outcome: Survival, patients: np.ndarray, notify: Callable[[str], None]) -> np.ndarray:
    """The samples that have the outcome of their patient's first."""
    _, firsts, own = np.unique(patients, return_index=True, return_inverse=True)
    counts = outcome.codes == outcome.codes[firsts[own]]
    if counts.sum() > len(firsts):
        notify("For the tests, a patient's samples are averaged, so that they count once.")
    if not counts.all():
        notify(
            f"The tests leave out {counted(int((~counts).sum()), 'sample')} whose survival is not that of the same "
            "patient's first sample by ID, so that each patient counts once. If they are unrelated, use --group none."
        )
    return np.flatnonzero(counts)


def cox_model(
    outcome: Survival,
    patients: np.ndarray,
    batches: np.ndarray | None,
    notify: Callable[[str], None],
    covariates: Covariates | None = None,
) -> CoxModel:
    """A patient with samples in several batches shares a stratum with those who have the same mix."""
    samples = _counted_samples(outcome, patients, notify)
    _, firsts, units = np.unique(patients[samples], return_index=True, return_inverse=True)
    pooling = averaging(units)
    of_units = outcome.take(samples[firsts])

    strata = np.zeros(len(firsts), int)
    if batches is not None:
        mixes = (pooling @ indicators(batches)[samples]).round(9)
        by_batch = np.unique(mixes, axis=0, return_inverse=True)[1].ravel()
        if SortedRisks.of(of_units.time, of_units.event, by_batch).n_informative:
            strata = by_batch
        else:
            notify("The tests cannot allow for batch: it cannot be told apart from survival.")
    risks = SortedRisks.of(of_units.time, of_units.event, strata)
    if not risks.n_informative:
        raise InputError(
            "No event happened while another patient was still followed without one, so survival cannot be "
            "compared. Check --time and --event."
        )

    adjustment = Adjustment.of(covariates, len(patients))
    columns = pooling @ adjustment.columns[samples]
    kept = independent(columns, strata)
    others = ["batch"] if strata.any() else []
    for message in adjustment.notices(kept, others):
        notify(message)
    terms = np.ascontiguousarray(columns[risks.order][:, kept].T)
    coefficients = np.zeros((1, len(terms)))
    if len(terms):
        likelihood = PartialLikelihood(risks, CPU)
        at_zero = likelihood.slopes(terms[None], coefficients)
        coefficients = likelihood.maximised(terms[None], coefficients, at_zero).coefficients

    rows = np.full(len(patients), -1)
    rows[samples] = np.argsort(risks.order)[units]
    names = ("survival", *others, *adjustment.names(kept))
    return CoxModel(risks, rows, strata[risks.order], terms, coefficients[0], names)
