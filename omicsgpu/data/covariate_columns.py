"""Choosing how the columns of `--covariates` are coded, and refusing those that cannot serve."""

import re
from collections.abc import Mapping

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import PATIENT_HEADINGS, SAMPLE_HEADINGS, cleaned, could_hold_classes
from omicsgpu.data.covariate_shapes import wild_entries
from omicsgpu.data.covariates import Coding, Covariates, measurements_in
from omicsgpu.data.events import split_event
from omicsgpu.data.giveaways import giveaway
from omicsgpu.data.names import bare, texts
from omicsgpu.data.outcome import Outcome
from omicsgpu.data.quantities import is_signed, is_text, shown_entries, without_codes
from omicsgpu.data.roles import covariate_names
from omicsgpu.messages import InputError, counted, listing, notice

_MOST_GRADES = 6
"""So few different numbers beside some text are grades, such as 1, 2, 3a and 3b."""
_MOST_STRAYS = 0.2
_MOST_LEVELS = 50
_MOST_NUMBERED_LEVELS = 20
_MEASUREMENT = re.compile(r"[-+]?\d")
_ID_HEADING = re.compile(r"(?i:[\W_]id)$|[a-z]I[dD]$")
_LEAVE_OUT = "Leave it out of --covariates."


def covariates_of(
    cohort: Cohort,
    outcome: Outcome,
    groups: np.ndarray,
    columns: Mapping[str, str | None],
    notices: list[str],
) -> Covariates | None:
    """Those of a training cohort whose samples all have an outcome. `columns` are the outcome's."""
    names = covariate_names(cohort)
    if not names:
        return None
    # A patient's samples would count several times against chance.
    independent = np.unique(np.column_stack([groups, outcome.codes]), axis=0, return_index=True)[1]
    problems = []
    terms = []
    signed = []
    for name in names:
        try:
            _refuse_role(cohort, name, columns)
            entries, is_blank = covariate_entries(cohort, name)
            _refuse_giveaway(name, entries[independent], is_blank[independent], outcome.take(independent))
        except InputError as error:
            problems.append(str(error))
            continue
        kinds = np.unique(entries[~is_blank])
        if len(kinds) == 1:
            notices.append(
                notice(f"Left out the covariate {name!r}, which is constant: all its entries are alike.")
            )
        elif entries.dtype.kind == "f":
            terms.append((name, ""))
            if is_signed(kinds):
                signed.append(name)
        else:
            terms += [(name, level) for level in kinds]
    if problems:
        raise InputError("\n".join(problems))
    if not terms:
        raise InputError(
            f"Every covariate is constant: {listing(names)}. Name others, or leave out --covariates."
        )
    coding = Coding(texts(name for name, _ in terms), texts(level for _, level in terms), texts(signed))
    values, told = coding.read(cohort)
    notices += told
    covariates = Covariates(coding, values)
    _note_wild_entries(cohort, covariates, notices)
    return covariates


def _note_wild_entries(cohort: Cohort, covariates: Covariates, notices: list[str]) -> None:
    shown = [
        f"in {name!r}, {shown_entries(cohort, name, is_wild)}"
        for name, is_wild in zip(covariates.coding.columns.tolist(), wild_entries(covariates), strict=True)
        if is_wild.any()
    ]
    if shown:
        notices.append(
            notice(
                f"Some covariates have wild entries, far from all the usual ones: {'; '.join(shown)}. Models limit "
                "them, and the tests of markers leave those samples out. Correct any mistake, or write NA."
            )
        )


def _refuse_role(cohort: Cohort, name: str, columns: Mapping[str, str | None]) -> None:
    for role, column in columns.items():
        if column and name == (split_event(cohort.sheet, column)[0] if role == "event" else column):
            raise InputError(
                f"The covariate {name!r} gives the outcome away: it is the {role} itself. {_LEAVE_OUT}"
            )


def covariate_entries(cohort: Cohort, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A column as floats or as cleaned text, and which of its entries are blank."""
    given = cohort.sheet[name]
    numbers = measurements_in(cohort, name)
    is_stray = is_text(given, numbers)
    numbers = without_codes(numbers, signed=is_signed(numbers))
    known = numbers[~np.isnan(numbers)]
    if not len(known) and not is_stray.any():
        raise InputError(f"The covariate {name!r} is blank for every sample. Fill it in, or leave it out.")
    is_of_ids = bare(name) in (*PATIENT_HEADINGS, *SAMPLE_HEADINGS) or _ID_HEADING.search(name)
    if is_of_ids or (is_stray.any() and len(np.unique(known)) <= _MOST_GRADES):
        levels = cleaned(given)
        _require_few_levels(name, levels)
        return levels, levels == ""
    if is_stray.sum() > _MOST_STRAYS * (len(known) + is_stray.sum()):
        raise InputError(
            f"The covariate {name!r} has numbers, but text for {counted(int(is_stray.sum()), 'sample')}: "
            f"{shown_entries(cohort, name, is_stray)}. Write a number or NA for each."
        )
    return numbers, np.isnan(numbers)


def _require_few_levels(name: str, entries: np.ndarray) -> None:
    levels = sorted(set(entries) - {""})
    is_numbered = all(map(_MEASUREMENT.match, levels))
    n_filled = int(np.count_nonzero(entries != ""))
    is_shared = len(levels) <= _MOST_GRADES or (
        could_hold_classes(entries, n_filled) and bare(name) not in PATIENT_HEADINGS
    )
    if len(levels) > (_MOST_NUMBERED_LEVELS if is_numbered else _MOST_LEVELS) or not is_shared:
        raise InputError(
            f"The covariate {name!r} has {len(levels):,} different entries in {counted(n_filled, 'sample')}, such as "
            f"{listing(levels[:3])}: too many for categories, as with IDs, dates or numbers with units. "
            "Write plain numbers or fewer categories, or leave it out of --covariates."
        )


def _refuse_giveaway(name: str, entries: np.ndarray, is_blank: np.ndarray, outcome: Outcome) -> None:
    if not is_blank.all() and (reason := giveaway(entries, is_blank, outcome)):
        raise InputError(
            f"The covariate {name!r} gives the outcome away: {reason}, so a model would only read the answer "
            f"from it. {_LEAVE_OUT}"
        )
