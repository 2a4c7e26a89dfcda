"""What the gaps between an audit's results mean, in plain words."""

from collections.abc import Mapping

from omicsgpu.evaluation.held_out_batches import HeldOutBatches
from omicsgpu.evaluation.permutation import PermutationTest

REFERENCE_METHODS = {"svm": "SVM", "dca-svm": "DCA-SVM", "gra-gp": "GRA-GP"}
"""The papers' methods, which the leaks are measured against."""
_PROBES = {
    "batch_only": "Batch alone",
    "depth_only": "Sequencing depth alone",
    "selected_first": "GRA-GP, selected before the folds",
    "published_file_order": "Published DCA, in file order",
    "published_shuffled": "Published DCA, shuffled",
    "published_noise": "Published DCA, on noise",
}
_GAP = 2.0
"""The smallest gap, in points of balanced accuracy, that is put into words."""

Interval = tuple[float, float, float]


def check_titles(method: str, *, with_batches: bool) -> dict[str, str]:
    """Each check's title, in order, where this method is audited."""
    honest = {
        name: f"Leak-free: {REFERENCE_METHODS.get(name, name)}" for name in (method, *REFERENCE_METHODS)
    }
    audited = REFERENCE_METHODS.get(method, method)
    if with_batches:
        honest["batches_held_out"] = f"Leak-free: {audited}, each batch held out"
    return honest | {"permuted": f"{audited} on permuted labels"} | _PROBES


def _permuted(method: str, test: PermutationTest | None) -> str:
    if test is None:
        return "Not run: no labels can be exchanged within patients and batches."
    result = f"{test.observed:.1%} against {test.permuted.mean():.1%} on {len(test.permuted):,} permutations"
    verdict = "is above chance" if test.p <= 0.05 else "has not been shown to be above chance"
    return f"{method} {verdict}: {result}, p = {test.p:.3g}."


def _covariate(name: str, score: Interval | None, chance: float, absent: str) -> str:
    if score is None:
        return f"Not run: {absent}."
    if score[1] > chance:
        return f"The {name} alone predicts the class at {score[0]:.1%}, so an analysis that ignored it would be misled."
    return f"The {name} alone gives {score[0]:.1%}, which is compatible with chance."


def _held_out(result: HeldOutBatches) -> str:
    change = 100 * (result.overall["balanced_accuracy"] - result.overall["cross_validated"])
    advice = " Report this too." if result.much_worse else ""
    return f"Training on nothing of a sample's own batch changes the result by {change:+.1f} points.{advice}"


def meanings(
    method: str,
    scores: Mapping[str, Interval],
    test: PermutationTest | None,
    held_out: HeldOutBatches | None,
    *,
    chance: float,
    confounded: bool,
) -> dict[str, str]:
    """A sentence for each check, from balanced accuracies with their intervals."""
    mean = {name: score[0] for name, score in scores.items()}
    dca, selection, published, order = (
        100 * (mean[first] - mean[second])
        for first, second in (
            ("dca-svm", "svm"),
            ("selected_first", "gra-gp"),
            ("published_file_order", "dca-svm"),
            ("published_file_order", "published_shuffled"),
        )
    )
    words = {
        "svm": "The plain SVM, which the next rows are set against.",
        "dca-svm": f"DCA fitted inside the folds changes the SVM's result by {dca:+.1f} points.",
        "gra-gp": "Features are selected anew in each training fold.",
        "permuted": _permuted(method, test),
        "batch_only": _covariate("batch", scores.get("batch_only"), chance, "the sheet names no batches"),
        "depth_only": _covariate("depth", scores.get("depth_only"), chance, "the values are not counts"),
        "selected_first": "Letting the test labels choose the features is a leak, though it gains little here.",
        "published_file_order": "Denoising all samples together is a leak, though it gains little here.",
        "published_shuffled": "Shuffling the file costs that protocol little or nothing here.",
        "published_noise": "On noise that protocol is compatible with chance for this file's order of labels.",
    }
    words[method] = (
        f"The result to report: learned from each training fold alone. Guessing gives {chance:.1%}."
    )
    if held_out is not None:
        words["batches_held_out"] = _held_out(held_out)
    if confounded:
        words["batch_only"] = "Class and batch cannot be told apart: each batch holds one class."
    if selection >= _GAP:
        words["selected_first"] = (
            f"Letting the test labels choose the features inflates it by {selection:.1f} points."
        )
    if published >= _GAP:
        words["published_file_order"] = (
            f"Denoising all samples together inflates it by {published:.1f} points."
        )
    if order >= _GAP:
        words["published_shuffled"] = (
            f"Shuffling the file costs {order:.1f} points: that protocol reads its order."
        )
    if scores["published_noise"][1] > chance:
        words["published_noise"] = (
            f"With no signal at all, that protocol scores {mean['published_noise']:.1%} on this file's order of "
            "labels, so its result here is no evidence."
        )
    return words


def verdict(
    method: str,
    scores: Mapping[str, Interval],
    test: PermutationTest | None,
    *,
    chance: float,
    confounded: bool,
    n_duplicates: int,
) -> str:
    """The answer to "is this accuracy real?"."""
    opening = f"Without leaks, {method} has a balanced accuracy of {scores[method][0]:.1%}"
    if confounded:
        return f"{opening}, but class and batch cannot be told apart, so it may reflect the batch alone."
    if test is None:
        return f"{opening}, but the patients and batches allow no permutation test of it."
    if test.p > 0.05:
        return f"{opening}, which has not been shown to be above chance (p = {test.p:.3g})."
    doubts = [
        f"{name} alone also predicts the class"
        for name in ("batch", "depth")
        if f"{name}_only" in scores and scores[f"{name}_only"][1] > chance
    ]
    doubts += ["near-duplicate samples can fall into different folds"] if n_duplicates else []
    return f"{opening}, above chance (p = {test.p:.3g})" + (
        f", but {' and '.join(doubts)}." if doubts else "."
    )
