"""Telling from two classes' names which is the negative one, against which the other is measured."""

import re

from omicsgpu.data.names import bare, folded

_NORMAL = re.compile(
    r"(?<![a-z])(?<!non )(?<!not )(?<!poor )(?:normals?(?! like)|controls?|ctrl|healthy"
    r"|(?:non|no|not) ?(?:tumou?r|cancer|malignant|neoplastic|disease)[a-z]*)(?![a-z])"
)
_SOUND = re.compile(
    r"typical|stable|controlled|favou?rable|differentiated|mature|sufficient|tolerant|competent|fertile"
)
"""States whose denial, such as `atypical` or `unstable`, is the finding."""
_DISEASE = re.compile(
    r"\bnon ?(?:hodgkin|small|alcoholic|ischa?emic|squamous|melanoma|seminoma|muscle|st\b|specific)"
    r"|\b(?<!non )(?<!not )(?:triple|gram) neg|\bnot otherwise"
)
"""Diseases that are named for what they are not."""
_DENIAL = re.compile(r"\b(?:no|non|not|none|never|without|free|false|absent|neg(?:ative)?)\b|^n$")
_REFERENCE = re.compile(
    r"\b(?:wt|wild ?type|benign|un(?:treated|affected|infected|stimulated|exposed|mutated)|vehicle|placebo|mock"
    r"|sham|dmso|naive|baseline|reference|parental|adjacent|ctl|hc|before|low|alive|living|surviv(?:ed|or)"
    r"|censored|remission|typical(?:ly)?|normo[a-z]+)\b"
)
_EARLIER = re.compile(r"\bpre(?:$| ?(?:treat|therap|op\b|operat|surg|dos|vacc|infect|chemo|tx\b))")
_LATER = re.compile(r"\b(?:post|after\b|during\b|on\b)")
_ZERO = re.compile(r"[a-z]?0(?:\.0*)?|0:.*|-1(?:\.0*)?|.*[-−]")
_DENYING_PREFIXES = ("no", "non", "not", "un", "in", "im")
_DENIED_BY_A = ("symptomatic", "febrile", "septic", "viremic", "viraemic", "typical")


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
    words = _words(name)
    is_disease = bool(_DISEASE.search(words))
    return [
        is_normal(name),
        bool(_SOUND.fullmatch(bare(name))) and _denies(other, name),
        _denies(name, other) and not is_disease,
        bool(_ZERO.fullmatch(folded(name))) or (bare(name), bare(other)) == ("f", "t"),
        bool(_DENIAL.search(words)) and not is_disease,
        bool(_REFERENCE.search(words) or _EARLIER.search(words))
        or ("pre" in words.split() and bool(_LATER.search(_words(other)))),
    ]


def _denies(name: str, other: str) -> bool:
    """Whether a name is the other with a prefix that denies it. Most that start with A or N are not: AML, NASH."""
    prefixes = list(_DENYING_PREFIXES)
    if bare(other) in _DENIED_BY_A:
        prefixes.append("a")
    if len(bare(other)) <= 2 or (name.startswith("n") and not other.islower()):
        prefixes.append("n")
    return any(bare(name) == prefix + bare(other) for prefix in prefixes)


def _words(name: str) -> str:
    return folded(re.sub(r"[-_.]|(?<=[a-z])(?=[A-Z][a-z])|(?<=[A-Z\d])(?=neg|wt)", " ", name))
