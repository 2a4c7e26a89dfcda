"""What a sheet's batches allow: which samples are centred together, and whether batch gives the outcome away."""

from collections import Counter

import numpy as np

from omicsgpu.data.columns import codes_of
from omicsgpu.data.names import texts
from omicsgpu.data.outcome import Classes, Outcome, Survival, Values
from omicsgpu.messages import listing, notice

NO_BATCH = ""
_LEVEL = 0.01


def pooled(batches: np.ndarray) -> np.ndarray:
    """The names, with `NO_BATCH` for a sample that is alone in its batch. All such samples count as one batch.

    >>> pooled(np.array(["a", "b", "a", ""], object)).tolist()
    ['a', '', 'a', '']
    """
    sizes = Counter(batches)
    return texts(name if sizes[name] > 1 else NO_BATCH for name in batches)


def _in_mixed_batch(batches: np.ndarray, labels: np.ndarray) -> np.ndarray:
    n_classes = Counter(batch for batch, _ in set(zip(batches, labels, strict=True)))
    return np.array([n_classes[batch] > 1 for batch in batches])


def is_confounded(batches: np.ndarray, outcome: Outcome, notices: list[str]) -> bool:
    """Whether no batch holds two different outcomes. A few samples without a batch do not change that."""
    labels = outcome.codes
    named = pooled(batches) != NO_BATCH
    mixed = _in_mixed_batch(pooled(batches), labels)
    if mixed[named].any() or (mixed.any() and (named.mean() < 0.5 or len(set(labels[named])) < 2)):
        return False
    if not isinstance(outcome, Classes):
        notices.append(
            notice(
                "Confounded: the samples of each batch have one outcome, so outcome and batch cannot be told apart."
            )
        )
        return True
    table = Counter(zip(batches, texts(outcome.names)[labels], strict=True))
    cells = [f"{batch or 'no batch'} × {label}: {size}" for (batch, label), size in sorted(table.items())]
    shown = "; ".join(cells[:20]) + (f"; and {len(cells) - 20} more" if len(cells) > 20 else "")
    notices.append(
        notice(f"Confounded: each batch holds one class, so class and batch cannot be told apart ({shown}).")
    )
    return True


def _strata_apart(batches: np.ndarray, outcome: Outcome) -> list[str]:
    """The classes, or other strata, most of whose samples share their batch with no other."""
    strata = outcome.strata
    mixed = _in_mixed_batch(batches, strata)
    return [outcome.strata_names[code] for code in np.unique(strata) if mixed[strata == code].mean() < 0.5]


def centred_batches(batches: np.ndarray, outcome: Outcome, notices: list[str]) -> np.ndarray | None:
    """Each sample's batch as `pooled` names it, or None if there is only one."""
    batches = pooled(batches)
    if len(set(batches)) < 2:
        return None
    if isinstance(outcome, Classes) and (apart := _strata_apart(batches, outcome)):
        notices.append(
            notice(
                f"Most samples of {listing(apart)} share their batch with no other class. Classes are compared "
                "within batches, so little is learned from those samples."
            )
        )
    return batches


def differ_beyond_chance(numbers: np.ndarray, codes: np.ndarray) -> bool:
    """Whether the numbers' means differ between the codes, which run from 0, by an F test."""
    from scipy.special import fdtrc

    sizes = np.bincount(codes)
    means = np.bincount(codes, numbers) / sizes
    between = sizes @ (means - numbers.mean()) ** 2
    within = np.square(numbers - means[codes]).sum()
    degrees = (len(sizes) - 1, max(1, len(numbers) - len(sizes)))
    return bool(fdtrc(*degrees, between * degrees[1] / max(within * degrees[0], 1e-300)) < _LEVEL)


def _rank_scores(outcome: Outcome) -> np.ndarray:
    """The ranks of values; for survival the log-rank scores, which are the events less those expected."""
    if isinstance(outcome, Survival):
        _, places, leaving = np.unique(outcome.time, return_inverse=True, return_counts=True)
        at_risk = leaving[::-1].cumsum()[::-1]
        return outcome.event - np.cumsum(np.bincount(places, outcome.event) / at_risk)[places]
    assert isinstance(outcome, Values)
    return np.searchsorted(np.sort(outcome.values), outcome.values).astype(float)


def note_outcome_by_batch(
    batches: np.ndarray, outcome: Outcome, groups: np.ndarray, notices: list[str]
) -> None:
    """Say so, if a value or survival differs between batches that are centred. Each patient counts once."""
    if isinstance(outcome, Classes):
        return
    firsts = np.unique(groups, return_index=True)[1]
    scores = _rank_scores(outcome.take(firsts))
    if differ_beyond_chance(scores, batch_codes(batches[firsts])) or _strata_apart(batches, outcome):
        notices.append(
            notice(
                "The batches were centred, and the outcome differs between them, so the result is what the profiles "
                "say within batches. --batch none counts the differences between batches too."
            )
        )


def batch_codes(batches: np.ndarray) -> np.ndarray:
    """Codes from 0, with one for `NO_BATCH`."""
    # In a tuple, the empty name is an entry like any other.
    return codes_of((name,) for name in batches)
