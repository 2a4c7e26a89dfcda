"""Telling from two classes' names which is the negative one, against which the other is measured."""

import re

from omicsgpu.data.names import bare, folded

_NORMAL = re.compile(
    r"(?<![a-z])(?<!non )(?<!not )(?:normals?|controls?|ctrl|healthy"
    r"|(?:non|no|not) ?(?:tumou?r|cancer|malignant|neoplastic|disease)[a-z]*)(?![a-z])"
)
_DENIAL = re.compile(r"\b(?:no|non|not|none|never|without|free|false|absent|(?<!triple )neg(?:ative)?)\b|^n$")
_REFERENCE = re.compile(
    r"\b(?:wt|wild ?type|benign|un(?:treated|affected|infected|stimulated|exposed|mutated)|vehicle|placebo|mock"
    r"|sham|dmso|naive|baseline|reference|parental|adjacent|ctl|hc|pre|before|low|alive|living|surviv(?:ed|or)"
    r"|censored|remission)\b"
)
_ZERO = re.compile(r"[a-z]?0(?:\.0*)?|0:.*|-1(?:\.0*)?|.*[-−]")
_DENYING_PREFIXES = ("n", "no", "non", "not", "un", "in", "im", "a")


def negative_class(first: str, second: str) -> int | None:
    """The position of the negative class; None where the names do not tell.

    >>> negative_class("active", "inactive"), negative_class("WT", "mutant"), negative_class("LUAD", "LUSC")
    (1, 0, None)
    """
    for ours, theirs in zip(_signs(first, second), _signs(second, first), strict=True):
        if ours != theirs:
            return 0 if ours else 1
    return None


def is_normal(name: str) -> bool:
    return bool(_NORMAL.search(_words(name)))


def _signs(name: str, other: str) -> list[bool]:
    """The signs that a class is the negative one, from the surest down."""
    return [
        is_normal(name),
        any(bare(name) == prefix + bare(other) for prefix in _DENYING_PREFIXES),
        bool(_ZERO.fullmatch(folded(name))) or (bare(name), bare(other)) == ("f", "t"),
        bool(_DENIAL.search(_words(name))),
        bool(_REFERENCE.search(_words(name))),
    ]


def _words(name: str) -> str:
    return folded(re.sub(r"[-_.]|(?<=[a-z])(?=[A-Z][a-z])|(?<=[A-Z\d])(?=neg|wt)", " ", name))
