"""Settling the scale of a matrix's values, and bringing them onto it."""

import numpy as np

from omicsgpu.data.matrix import Matrix, Spool, blocks
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.log_counts import logarithm_of, unlogged
from omicsgpu.io.screen import Survey, survey
from omicsgpu.io.table import Findings, Table
from omicsgpu.messages import counted

LARGEST_LOG = 30
SMALLEST_UNLOGGED = 100
_LARGEST_LOG_INTENSITY = 50
_ALL_WHOLE = 0.98
_LEVEL_TOTALS = 0.1
_LEAST_DISPERSION = 0.5
_FEWEST_JUDGED = 100
_MOST_NEGATIVES = 0.45
_MOST_NEGATIVE_WEIGHT = 0.25


def counts_behind(
    values: Matrix, seen: Survey, table: Table, options: ReadOptions, findings: Findings
) -> Matrix | None:
    """The counts of which the values are the logs, if they are."""
    if seen.is_whole or table.scale or options.get("keep_logs") or options.get("scale") == "linear":
        return None
    # A model that asks for counts gets them from each sample, whichever others are in the file.
    is_expected = options.get("scale") == "counts" or options.get("keep_logs") is False
    logarithm = logarithm_of(values, seen.low, seen.high, is_expected=is_expected)
    if logarithm is None:
        return None
    counts = unlogged(values, logarithm)
    if logarithm.whole_share < _ALL_WHOLE and not is_expected:
        # An array's whole intensities, averaged over some probes, look like estimated counts but have no depth.
        totals = survey(counts).totals
        if totals.std() < _LEVEL_TOTALS * totals.mean():
            return None
    findings.facts["scale"] = f"counts, from {logarithm.name} (values {_span(seen)})"
    findings.notices.append(
        f"The values of {table.source} are {logarithm.name}. They were turned back into counts, so that "
        "sequencing depth is allowed for."
    )
    return counts


def scale_of(
    values: Matrix, seen: Survey, table: Table, options: ReadOptions, findings: Findings
) -> str | None:
    """The scale that was declared, that the format holds, or that the values show; None with a problem."""
    span = _span(seen)
    asked = options.get("scale")
    is_whole = seen.is_whole and seen.low >= 0
    is_rounded = is_whole and asked in (None, "counts") and not table.scale and _too_even(values, seen)
    reasons = (
        (asked, "as --scale says"),
        (table.scale, "as the format has it"),
        ("counts" if is_whole and not is_rounded else None, "being whole numbers"),
        (options.get("default_scale"), "by default"),
    )
    scale, reason = next((pair for pair in reasons if pair[0]), (None, "not known"))
    findings.facts["scale"] = f"{scale}, {reason} (values {span})" if scale else f"{reason} (values {span})"
    doubt = "vary less than counts can, as rounded logs do" if is_rounded else "are not all whole counts"
    if scale is None:
        findings.problems.append(
            f"The values of {table.source} run from {span} and {doubt}. Say what they are: "
            "--scale counts (estimated counts), --scale linear (TPM, FPKM, intensities) "
            "or --scale log (already logged)."
        )
    elif table.denoised and scale != "log":
        findings.problems.append(f"{table.source} was denoised, so its values are logs. Leave out --scale.")
    elif table.scale == "log" and scale != "log":
        findings.problems.append(
            f"{table.source} holds logs, which --scale {scale} would log again. Leave out --scale, or read the "
            "original file with it."
        )
    elif table.scale not in (None, scale):
        findings.notices.append(f"{table.source} holds {table.scale} values, but --scale says {scale}.")
    elif scale == "counts" and is_rounded:
        findings.notices.append(
            f"The values run from {span} and {doubt}. If they are logs, give --scale log."
        )
    elif scale != "log" and not seen.is_whole and seen.low >= 0 and seen.high < LARGEST_LOG:
        findings.notices.append(
            f"The values run from {span}, as logs do. If they are logs, give --scale log."
        )
    elif scale == "log" and seen.high > SMALLEST_UNLOGGED:
        findings.notices.append(f"The values run from {span}, too far for logs. Check --scale log.")
    return scale


def floored(values: Matrix, seen: Survey, findings: Findings) -> Matrix | None:
    """Intensities with 0 for those that taking off the background left below it; None for logs or centred values."""
    if seen.high <= _LARGEST_LOG_INTENSITY:
        return None
    result = Spool(values.shape[1])
    numbers = np.zeros(2, np.int64)
    weights = np.zeros(2)
    for block in blocks(values):
        block = np.where(np.isfinite(block), block, np.nan)
        sides = (block[block < 0], block[block > 0])
        numbers += [len(side) for side in sides]
        weights += [abs(side.sum(dtype=np.float64)) for side in sides]
        result.append(np.maximum(block, 0))
    if numbers[0] > _MOST_NEGATIVES * numbers.sum() or weights[0] > _MOST_NEGATIVE_WEIGHT * weights[1]:
        return None
    findings.notices.append(
        f"Set {counted(int(numbers[0]), 'negative value')} to 0; the lowest was {seen.low:.6g}."
    )
    return result


def report_negatives(
    values: Matrix,
    seen: Survey,
    features: np.ndarray,
    samples: np.ndarray,
    source: str,
    scale: str,
    findings: Findings,
) -> None:
    rows = np.flatnonzero(seen.has_negative)
    profiles = [values[row : row + 1][0] for row in rows[:5]]
    shown = "; ".join(
        f"{features[row]!r} in {samples[profile.argmin()]!r} is {profile.min():.6g}"
        for row, profile in zip(rows, profiles, strict=False)
    )
    fix = "If the values are logs or centred, give --scale log"
    if scale == "counts":
        fix += "; if they are intensities, --scale linear"
    findings.problems.append(
        f"{source} has negative values in {counted(len(rows), 'feature')}, which the scale "
        f"{scale!r} cannot have: {shown}. {fix}."
    )


def _span(seen: Survey) -> str:
    return f"{seen.low:.6g} to {seen.high:.6g}"


def _too_even(values: Matrix, seen: Survey) -> bool:
    """Whether small whole numbers vary far less than counts must, whose variance is at least their mean."""
    n_features, n_samples = values.shape
    if seen.high > SMALLEST_UNLOGGED or n_features * (n_samples - 1) < _FEWEST_JUDGED:
        return False
    variance = 0.0
    mean = 0.0
    for block in blocks(values):
        complete = block[np.isfinite(block).all(axis=1)]
        variance += complete.var(axis=1, ddof=1, dtype=np.float64).sum()
        mean += complete.mean(axis=1, dtype=np.float64).sum()
    return variance < _LEAST_DISPERSION * mean
