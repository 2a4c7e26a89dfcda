"""What the two results on a shifted test cohort assume, for the page and the terminal."""

from collections.abc import Mapping
from typing import Any


def both_results(about: Mapping[str, Any]) -> tuple[str, str] | None:
    """The titles of the first method's results with each sample alone, and recentred; None if there is only one."""
    beside = about.get("test", {}).get("beside")
    if beside is None:
        return None
    first = about["settings"]["methods"][0]
    return (beside, first) if about["settings"]["recentre"] else (first, beside)


def assumptions(about: Mapping[str, Any]) -> list[str]:
    if (titles := both_results(about)) is None:
        return []
    alone, recentred = titles
    test = about["test"]
    settings = about["settings"]
    mixed = "classes" if "classes" in test else "outcomes"
    mix = f"training's mix of {mixed}" if settings["prevalence"] is None else "the prevalence that was given"
    n_ranked = test["other_laboratory"]
    ranks = f", and the {n_ranked:,} from another laboratory by their ranks" if n_ranked else ""
    others = ""
    if len(settings["methods"]) > 1:
        others = (
            f" The other methods {'were recentred' if settings['recentre'] else 'scored each sample alone'}."
        )
    return [
        f"For {alone}, each of the {test['n_samples']:,} test samples was scored alone{ranks}. "
        "That assumes nothing of the other samples, and is what a single new patient would get.",
        f"For {recentred}, the test cohort was centred on its own mean, without its labels. "
        f"That assumes {mix}, and needs a whole cohort.{others}",
    ]
