"""The Cox model that a design allows, before any feature is added: a row for each patient, and batches as strata."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.data.covariates import Covariates
from omicsgpu.data.outcome import Survival
from omicsgpu.device.arrays import CPU
from omicsgpu.differential.cox_fits import PartialLikelihood, SortedRisks
from omicsgpu.differential.linear_model import LinearModel
from omicsgpu.differential.terms import Adjustment, averaging, independent, indicators
from omicsgpu.messages import InputError, counted, listing

_FEW_TERMS = 5
_EVENTS_PER_TERM = 15
"""With as many, the score test's p is about right."""
_EVENTS_PER_TERM_OF_FEW = 5
"""A few terms, such as age, sex and stage, are fitted as other programs fit them, at a small cost to p."""
_LEAST_TERMS_SAVED = 3
"""Strata for a smaller category would cost more comparisons than they are worth."""


@dataclass(frozen=True, eq=False)
class CoxModel:
    """Rows are in the order of `risks`.

    Attributes:
        rows: each sample's row, or -1 for one that takes no part.
        strata: each row's.
        covariates: terms × rows, and `coefficients` their fit.
        terms: `survival`, then `batch` if the batches are strata, and the covariates' names.
        shrinkage: what each test's statistic is multiplied by, since too many terms inflate it.
    """

    risks: SortedRisks
    rows: np.ndarray
    strata: np.ndarray
    covariates: np.ndarray
    coefficients: np.ndarray
    terms: tuple[str, ...]
    shrinkage: float = 1.0

    def among(self, is_used: np.ndarray) -> "CoxModel":
        """As a model of more samples, of which only those that it was made from take part."""
        rows = np.full(len(is_used), -1)
        rows[is_used] = self.rows
        return replace(self, rows=rows)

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


def _divided(strata: np.ndarray, columns: np.ndarray, outcome: Survival) -> np.ndarray | None:
    """The strata, parted where rows differ in some columns; None if no event could then be compared."""
    finer = np.unique(np.column_stack([strata, columns.round(9)]), axis=0, return_inverse=True)[1].ravel()
    return finer if SortedRisks.of(outcome.time, outcome.event, finer).n_informative else None


def _are_too_many(n_terms: int, risks: SortedRisks) -> bool:
    events_each = _EVENTS_PER_TERM_OF_FEW if n_terms <= _FEW_TERMS else _EVENTS_PER_TERM
    return n_terms * events_each > risks.n_informative


def _with_categories(
    strata: np.ndarray, columns: np.ndarray, adjustment: Adjustment, outcome: Survival
) -> tuple[np.ndarray, list[str]]:
    """The strata, parted by the largest categories while the terms are too many; and those categories' names."""
    names, sizes = np.unique(adjustment.sources[adjustment.is_level], return_counts=True)
    taken = []
    for place in np.argsort(-sizes, kind="stable"):
        risks = SortedRisks.of(outcome.time, outcome.event, strata)
        if sizes[place] < _LEAST_TERMS_SAVED or not _are_too_many(independent(columns, strata).sum(), risks):
            break
        finer = _divided(strata, columns[:, adjustment.sources == names[place]], outcome)
        if finer is not None:
            strata = finer
            taken.append(str(names[place]))
    return strata, taken


def _shrinkage(n_terms: int, risks: SortedRisks, notify: Callable[[str], None]) -> float:
    """Each fitted term uses up about one event, as in a linear model it uses up a degree of freedom."""
    if not _are_too_many(n_terms, risks):
        return 1.0
    crowding = f"The covariates have {counted(n_terms, 'term')} for {counted(risks.n_informative, 'event')}"
    if n_terms >= risks.n_informative:
        raise InputError(f"{crowding}, so nothing is left to test. Name fewer --covariates.")
    notify(f"{crowding}, which would make p too small. The tests are made stricter to allow for that.")
    return (1 - n_terms / risks.n_informative) ** 0.5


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
        by_batch = _divided(strata, pooling @ indicators(batches)[samples], of_units)
        if by_batch is not None:
            strata = by_batch
        else:
            notify("The tests cannot allow for batch: it cannot be told apart from survival.")
    others = ["batch"] if strata.any() else []
    adjustment = Adjustment.of(covariates, len(patients))
    columns = pooling @ adjustment.columns[samples]
    strata, stratifying = _with_categories(strata, columns, adjustment, of_units)
    if stratifying:
        notify(
            f"The tests compare patients within each level of {listing(stratifying)}, since there are too few "
            "events to fit a term for each."
        )
    risks = SortedRisks.of(of_units.time, of_units.event, strata)
    if not risks.n_informative:
        raise InputError(
            "No event happened while another patient was still followed without one, so survival cannot be "
            "compared. Check --time and --event."
        )

    kept = independent(columns, strata)
    is_allowed_for = kept | np.array([name in stratifying for name in adjustment.sources], bool)
    for message in adjustment.notices(is_allowed_for, others):
        notify(message)
    shrinkage = _shrinkage(int(kept.sum()), risks, notify)
    terms = np.ascontiguousarray(columns[risks.order][:, kept].T)
    coefficients = np.zeros((1, len(terms)))
    if len(terms):
        likelihood = PartialLikelihood(risks, CPU)
        at_zero = likelihood.slopes(terms[None], coefficients)
        coefficients = likelihood.maximised(terms[None], coefficients, at_zero).coefficients

    rows = np.full(len(patients), -1)
    rows[samples] = np.argsort(risks.order)[units]
    names = ("survival", *others, *adjustment.names(is_allowed_for))
    return CoxModel(risks, rows, strata[risks.order], terms, coefficients[0], names, shrinkage)
