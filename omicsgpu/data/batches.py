"""What a sheet's batches allow: which samples are centred together, and whether batch gives the outcome away."""

from collections import Counter

import numpy as np

from omicsgpu.data.columns import codes_of
from omicsgpu.data.names import texts
from omicsgpu.data.outcome import Classes, Outcome
from omicsgpu.messages import listing, notice

NO_BATCH = ""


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


def centred_batches(batches: np.ndarray, outcome: Outcome, notices: list[str]) -> np.ndarray | None:
    """Each sample's batch as `pooled` names it, or None if there is only one."""
    batches = pooled(batches)
    if len(set(batches)) < 2:
        return None
    strata = outcome.strata
    mixed = _in_mixed_batch(batches, strata)
    apart = [outcome.strata_names[code] for code in np.unique(strata) if mixed[strata == code].mean() < 0.5]
    if apart and not isinstance(outcome, Classes):
        notices.append(
            notice(
                "The outcome differs much between the batches. Samples are compared within batches, so nothing "
                "is learned from that difference."
            )
        )
    elif apart:
        notices.append(
            notice(
                f"Most samples of {listing(apart)} share their batch with no other class. Classes are compared "
                "within batches, so little is learned from those samples."
            )
        )
    return batches


def batch_codes(batches: np.ndarray) -> np.ndarray:
    """Codes from 0, with one for `NO_BATCH`."""
    # In a tuple, the empty name is an entry like any other.
    return codes_of((name,) for name in batches)
