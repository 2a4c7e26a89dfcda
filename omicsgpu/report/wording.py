"""What was done, in words: the methods paragraph, and what each step was fitted on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from omicsgpu.evaluation.metric_names import metric_title
from omicsgpu.evaluation.scoring import Scoring
from omicsgpu.messages import counted
from omicsgpu.methods.catalogue import CATALOGUE, CLINICAL_SPEC, MARKER_RANKINGS
from omicsgpu.methods.naming import USERS_METHOD
from omicsgpu.options import CLINICAL, MAIN_LAYER
from omicsgpu.report.outcome_words import (
    OutcomeWords,
    joined,
    kind_of,
    outcome_summary,
    scoring_for,
    with_outcome,
    words_for,
)

About = Mapping[str, Any]
Step = tuple[str, str]

SPECS = {**CATALOGUE, CLINICAL: CLINICAL_SPEC}
"""By the name of any method that a result can have."""
_NORMALISATIONS = {
    "tmm": "trimmed mean of M values (TMM)",
    "median-ratio": "median of ratios",
    "upper-quartile": "upper quartile",
}


def assumed(priors: Mapping[str, float]) -> str:
    """The shares of the classes that probabilities assume.

    >>> assumed({"a": 0.5, "b": 0.5}), assumed({"a": 0.95, "b": 0.05})
    ('equal priors', 'priors of a 95% and b 5%')
    """
    if max(priors.values()) - min(priors.values()) < 1e-9:
        return "equal priors"
    return f"priors of {joined([f'{name} {100 * share:.3g}%' for name, share in priors.items()])}"


def formula_meaning(score: str) -> str:
    """`score` is that of `OutcomeWords`."""
    return f"{score} the intercept, plus each weight times the log2 of that feature's value."


def formula_call(threshold: float | None) -> str:
    """See `Model.formula_threshold`."""
    return (
        ""
        if threshold is None
        else f"The operating point calls that class above log odds of {threshold:+.6f}."
    )


@dataclass(frozen=True)
class Wording:
    """Sentences about the run that `about` records."""

    about: About

    @property
    def settings(self) -> About:
        return self.about["settings"]

    @property
    def are_classes(self) -> bool:
        return kind_of(self.about["cohort"]) == "classes"

    @property
    def outcome(self) -> OutcomeWords:
        return words_for(self.about["cohort"])

    @property
    def scoring(self) -> type[Scoring[Any]]:
        return scoring_for(self.about["cohort"])

    @property
    def column(self) -> str:
        """The sheet's column of the value, or of the time."""
        columns = self.about["cohort"]["columns"]
        return columns.get("value") or columns["time"]

    @property
    def title(self) -> str:
        """What a model's own result is called among its metrics."""
        return self.settings.get("title", self.settings["method"])

    @property
    def joint(self) -> About:
        """By title, what each result is made of that has layers or clinical columns."""
        return self.settings.get("joined", {})

    @property
    def covariates(self) -> list[str]:
        return self.about["cohort"].get("covariates", [])

    @property
    def layers(self) -> About:
        """The further matrices' sizes and scales, by name."""
        return self.about["cohort"].get("layers", {})

    @property
    def matrices(self) -> About:
        """Those and the main matrix's."""
        return {MAIN_LAYER: self.about["cohort"], **self.layers}

    @property
    def external(self) -> bool:
        return self.settings["folds"] == "test"

    @property
    def test_samples(self) -> str:
        test = self.about["test"]
        return outcome_summary(test) if self.are_classes else f"{test['n_samples']:,}, {with_outcome(test)}"

    @property
    def training(self) -> str:
        return "the training cohort" if self.external else "each training fold"

    @property
    def units(self) -> str:
        """What is taken to be independent."""
        return (
            "patients" if self.about["cohort"]["n_groups"] < self.about["cohort"]["n_samples"] else "samples"
        )

    @property
    def protocol(self) -> str:
        folds = self.settings["folds"]
        repeats = self.settings["repeats"]
        named = {
            "halves": counted(repeats, "half-and-half split"),
            "batch": "each batch held out in turn",
            "test": "a separate test cohort",
            "own": "the user's own folds",
            None: "",
        }
        return named.get(folds, f"{counted(repeats, 'repeat')} of {folds}-fold cross-validation")

    @property
    def log_unit(self) -> str:
        scales = {"counts": "log2 CPM", "linear": "log2(x + 1)", "log": "log value"}
        return scales[self.about["cohort"]["scale"]]

    @property
    def unit(self) -> str:
        """What the normalised values are."""
        if self.settings["normalize"] == "usage":
            is_logged = self.about["cohort"]["scale"] == "counts"
            return "log2(1 + exon / gene mean)" if is_logged else "exon / gene mean"
        return "rank within sample" if self.settings["normalize"] == "rank" else self.log_unit

    @property
    def filtered(self) -> bool:
        return self.about["cohort"]["scale"] == "counts" and self.settings["filter"] == "expressed"

    @property
    def thinned(self) -> bool:
        return self.filtered and self.settings["normalize"] not in ("rank", "usage")

    @property
    def centred(self) -> bool:
        return self.about["cohort"]["batches_centred"]

    def _filled(self, text: str, top: str = "") -> str:
        dca = self.settings["dca"]
        level = f"level {dca['level']}" if dca["level"] else "up to 7 levels"
        details = (
            f"{dca['wavelet']} wavelet, {dca['mode']} mode, {level}, cutoff {dca['cutoff']}, "
            f"{100 * dca['variance']:g}% of variance"
        )
        return text.format(dca=details, top=top or counted(self.settings["top"], "feature"))

    def ranking(self, name: str) -> str:
        text = self._filled(MARKER_RANKINGS[name].description)
        if name == "gra" and self.settings["normalize"] == "usage":
            return f"{text}, with no weight on entropy or Bhattacharyya's distance"
        return text

    def method(self, name: str, top: str = "") -> str:
        """`name` is the catalogue's, or empty. `top` stands for the run's number of features."""
        return self._filled(SPECS[name].description, top) if name else USERS_METHOD

    def result(self, title: str, name: str) -> str:
        """What one row of the results is. `name` is as in `method`."""
        parts = self.joint.get(title, {})
        if parts.get("without_clinical"):
            return f"which joins {parts['without_clinical']} and {CLINICAL}"
        if self.layers and len(parts.get("layers", ())) == 1:
            return f"which is {title.removesuffix(':' + parts['layers'][0])} on that layer alone"
        if self.layers and parts.get("layers"):
            return f"{self.method(name)}, fitted to each layer and joined"
        return self.method(name)

    def results(self, methods: Mapping[str, str]) -> str:
        """`methods` is as in `steps`."""
        return "; ".join(f"{title}, {self.result(title, name)}" for title, name in methods.items())

    def joining(self) -> str:
        """Sentences on the clinical columns, and on how parts are joined."""
        sentences = [f"The clinical columns were {joined(self.covariates)}."] if self.covariates else []
        if self.covariates or self.layers:
            sentences.append(
                "Parts were joined by stacking: a ridge-penalised regression, with no negative coefficient, on the "
                "scores that each part gave the training samples in inner folds."
            )
        return " ".join(sentences)

    def cohort(self) -> str:
        cohort = self.about["cohort"]
        versions = self.about["versions"]
        return (
            f"We analysed {counted(cohort['n_features'], 'feature')} in {counted(cohort['n_samples'], 'sample')}, "
            f"{with_outcome(cohort)}, with omicsgpu {versions['omicsgpu']} "
            f"(seed {self.settings['seed']})."
        )

    def normalisation(self, *, thinned: bool) -> str:
        name = self.settings["normalize"]
        scale = self.about["cohort"]["scale"]
        if name == "rank":
            return "Each value was replaced by its rank within its sample."
        if name == "usage":
            return (
                f"Each exon's usage was taken within its sample, as {self.unit}. "
                "Genes of one exon, and genes too low to measure, were left out."
            )
        if scale == "counts":
            fitted = f", with library sizes scaled by the {_NORMALISATIONS[name]}" if name != "cpm" else ""
            thinning = (
                " Low counts were replaced by their expected log value at a common depth." if thinned else ""
            )
            return f"Counts were converted to log2 counts per million{fitted}.{thinning}"
        return (
            "Values were transformed to log2(x + 1)."
            if scale == "linear"
            else "Log values were used as given."
        )

    def _of_layer(self, name: str) -> str:
        """Ranks and usage are for the main matrix alone."""
        normalize = self.settings["normalize"] if self.settings["normalize"] in _NORMALISATIONS else "cpm"
        layer = self.layers[name]
        own = Wording({"cohort": layer, "settings": {**self.settings, "normalize": normalize}})
        done = own.normalisation(thinned=own.thinned)
        return f"In layer {name}, of {counted(layer['n_features'], 'feature')}, {done[0].lower()}{done[1:]}"

    def _on_raw_counts(self, methods: Mapping[str, str]) -> list[str]:
        return [title for title in methods if title in self.settings["on_raw_counts"]]

    def preprocessing(self, methods: Mapping[str, str]) -> str:
        """What was done to the values that these methods saw. `methods` is as in `steps`."""
        raw = self._on_raw_counts(methods)
        sentences = []
        if len(raw) < len(methods):
            sentences.append(self.normalisation(thinned=self.thinned))
            sentences += map(self._of_layer, self.layers)
        if len(raw) < len(methods) and self.centred:
            sentences.append("Each batch was centred on its training samples, without their labels.")
        if raw:
            sentences.append(
                f"The raw counts{', instead,' if sentences else ''} were given to {joined(raw)}."
            )
        return " ".join(sentences)

    def thresholds(self, methods: Mapping[str, str]) -> str:
        """A sentence on the methods whose threshold is moved, where the classes are unequal."""
        moved = [title for title, name in methods.items() if name and "priors" in SPECS[name].settings]
        if not moved or self.settings["priors"] != "equal":
            return ""
        return f"Where the classes were unequal, the threshold of {joined(moved)} was set in training for equal priors."

    @property
    def aimed_at(self) -> str | None:
        """The metric of the operating point, if one was asked for."""
        return next((name for name in ("specificity", "sensitivity") if self.settings.get(name)), None)

    def operating_point(self) -> str:
        if (name := self.aimed_at) is None:
            return ""
        return f"The threshold was set in training to reach a {name} of {100 * self.settings[name]:g}%."

    def validation(self) -> str:
        if self.external:
            size = "" if self.are_classes else f" of {counted(self.about['test']['n_samples'], 'sample')}"
            design = f"a separate test cohort{size} {with_outcome(self.about['test'])}"
        else:
            design = self.protocol + (
                "" if self.settings["folds"] in ("batch", "own") else f", stratified by {self.outcome.strata}"
            )
            if self.units == "patients":
                design += ", with no patient in both a training set and its test set"
        but = ", except for any recentring" if self.external and self.about["test"]["beside"] else ""
        return (
            f"Performance was estimated with {design}. For this, whatever is learned from data was learned from "
            f"{self.training} alone{but}. Approximate 95% intervals came from a bootstrap of "
            f"{'the test cohort' if self.external else self.units}{self._widening()}."
        )

    def _widening(self) -> str:
        widened = [*self.outcome.crossed, "all differences"]
        crossed = (
            f". Where folds trained on each other, those of {joined(widened)} were widened by a factor of √2"
        )
        if self.external:
            crossed = ""
        return f"{crossed}. Those of {self.outcome.bounded} were made to contain Wilson's interval"

    def filtering(self, names: Iterable[str]) -> str:
        """A sentence on the low-count filter, if any of these methods uses it."""
        ranks = any(name in MARKER_RANKINGS or (name and SPECS[name].filters) for name in names)
        return "Only features that passed a low-count filter were ranked." if ranks and self.filtered else ""

    def permutation(self, n_permutations: int) -> str:
        columns = self.about["cohort"]["columns"]
        kept = [name for name, role in (("patients", "group"), ("batches", "batch")) if columns[role]]
        respecting = f" that respected {joined(kept)}" if kept else ""
        labels = self.outcome.labels
        return (
            f"{metric_title(self.scoring.headline)} was tested by repeating the whole procedure on "
            f"{counted(n_permutations, 'permutation')} of the {labels}{respecting}"
            f", with p = (1 + b)/(1 + N), where b of the N permutations scored at least as high as the real {labels}."
        )

    def steps(self, methods: Mapping[str, str]) -> list[Step]:
        """Each step and what it saw. `methods` maps each title to the name of the method behind it."""
        training = self.training.capitalize()
        name = self.settings["normalize"]
        steps = [
            ("Dropping features that are all zero or have missing values", "All samples, without labels")
        ]
        if name == "usage":
            steps.append(("Dropping genes of one exon, or too low to measure", "All samples, without labels"))
        if self.external:
            steps.append(("Keeping the features that both cohorts have", "Feature names alone"))
        if self.about["cohort"]["n_groups"] < self.about["cohort"]["n_samples"]:
            steps.append(("Grouping each patient's samples", "The sheet, and all samples' profiles"))
        if methods and len(self._on_raw_counts(methods)) == len(methods):
            return steps + [(f"{title}: {self.method(own)}", training) for title, own in methods.items()]
        if self.thinned:
            steps.append(("The common depth that counts are thinned to", f"{training}, without labels"))
        if name in _NORMALISATIONS:
            steps.append((f"Reference for the {_NORMALISATIONS[name]}", f"{training}, without labels"))
        if self.unit != "log value":
            steps.append((f"Conversion to {self.unit}", "Each sample on its own"))
        if self.centred:
            steps.append(("Centring each batch", f"{training}, without labels"))
        if self.external and self.about["test"]["beside"]:
            steps.append(("Recentring, where a result says so", "The test cohort, without labels"))
        if self.filtering(methods.values() or ["gra"]):
            steps.append(("Low-count filter, for methods that rank features", training))
        if self.layers:
            steps.append(("Normalising each further layer", f"{training}, without labels"))
        if not self.are_classes and methods:
            steps.append((self.outcome.head, training))
        return steps + [(f"{title}: {self.result(title, own)}", training) for title, own in methods.items()]
