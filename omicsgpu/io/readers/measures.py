"""Headings that name a measure, with or without a sample: `A_FPKM`, `LFQ intensity A`, `Detection Pval`."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from omicsgpu.data.names import bare
from omicsgpu.io.readers.formats import INTENSITIES, SCALE_OF_MEASURE

# A space stands for any punctuation, or none.
_MEASURE = (
    r"(?:ms ms|(?:unique |total )?spectral|read|raw|expected|normalized|est) counts?|counts?|num reads"
    r"|(?:fpkm )?conf (?:lo|hi)|[fr]pkm|tpm|cpm"
    r"|(?:(?:max )?lfq |unique |total )?intensity|reporter intensity(?: corrected| count)?|ibaq|abundance|quantity"
    r"|(?:avg |min |max )?signal|detection(?: p val(?:ue)?| call)?|p val(?:ue)?|value|(?:abs )?call"
    r"|(?:avg )?nbeads|narrays|(?:bead |array )?std(?:err|ev)"
    r"|(?:razor unique |unique |ibaq )?peptides|identification type"
    r"|(?:(?:unique razor |unique )?sequence )?coverage"
).replace(" ", r"[\W_]{0,3}")
# R numbers the repeats of a heading, and MaxQuant gives a unit.
_ALONE = re.compile(rf"(?P<measure>{_MEASURE})(?P<sample>)(?: \[%\])?", re.IGNORECASE)
_NUMBERED = re.compile(r"(?P<measure>detection.*?)(?P<sample>)[._]+\d+", re.IGNORECASE)
_AFTER = re.compile(rf"(?P<sample>.+?)[-_.: ]+(?P<measure>{_MEASURE})", re.IGNORECASE)
_BEFORE = re.compile(rf"(?P<measure>{_MEASURE})[-_.: ]+(?P<sample>.+?)(?: \[%\])?", re.IGNORECASE)
_OF_EXPRESSION = frozenset({*SCALE_OF_MEASURE, *INTENSITIES})
_UNNAMED = "value"
_LOOKED_AT = 100


def are_measures(headings: np.ndarray) -> bool:
    """Whether the headings are those of one sample's measures."""
    return all(map(_ALONE.fullmatch, headings)) and len(set(headings)) == len(headings) > 1


def samples_and_measures(headings: Sequence[str], *, is_known: bool) -> tuple[list[str], list[str]] | None:
    """Each column's sample and measure, with no measure for a column of no sample. None for a plain table.

    Args:
        is_known: whether the format names its columns so, even where it has only one measure.

    >>> samples_and_measures(["A", "Detection Pval", "B", "Detection Pval"], is_known=False)
    (['A', 'A', 'B', 'B'], ['value', 'Detection Pval', 'value', 'Detection Pval'])
    """
    # A header can have millions of headings.
    if not any(_split(heading)[1] for heading in (*headings[:_LOOKED_AT], *headings[-_LOOKED_AT:])):
        return None
    parts = [_split(heading) for heading in headings]
    samples_of = defaultdict(list)
    for sample, measure in parts:
        samples_of[measure].append(sample)
    plain = samples_of.pop("", [])
    named = {measure: frozenset(samples) - {""} for measure, samples in samples_of.items()}
    expressed = [samples for measure, samples in named.items() if samples and bare(measure) in _OF_EXPRESSION]
    n_measures = Counter(sample for samples in named.values() for sample in samples)
    n_shared = max((sum(n_measures[sample] > 1 for sample in samples) for samples in expressed), default=0)
    if (is_known and expressed) or n_shared > (1 if plain else 0):
        return [sample for sample, _ in parts], [measure if sample else "" for sample, measure in parts]
    n_beside = max(
        (sum(map({"", *plain}.__contains__, samples)) for samples in samples_of.values()), default=0
    )
    if plain and 2 * n_beside > len(plain):
        return _beside_plain_columns(parts)
    # Whole intensities would pass for counts, so their name matters even where it is the only one.
    if not plain and len(named) == 1 == len(expressed) and "intensity" in bare(next(iter(named))):
        return [sample for sample, _ in parts], [measure for _, measure in parts]
    return None


def _split(heading: str) -> tuple[str, str]:
    """A heading's sample and measure, either of which may be ""."""
    for pattern in (_ALONE, _NUMBERED, _AFTER, _BEFORE):
        if found := pattern.fullmatch(heading):
            return found["sample"], found["measure"]
    return heading, ""


def _beside_plain_columns(parts: list[tuple[str, str]]) -> tuple[list[str], list[str]]:
    """Columns headed by a sample alone hold the values, and one headed by a measure alone follows its sample."""
    samples: list[str] = []
    for sample, _ in parts:
        samples.append(sample or (samples[-1] if samples else ""))
    return samples, [measure or _UNNAMED for _, measure in parts]
