"""What the page of `markers` calls things, for each kind of outcome."""

from dataclasses import dataclass

from omicsgpu.report.outcome_words import joined
from omicsgpu.report.wording import Wording


@dataclass(frozen=True)
class MarkerWording(Wording):
    @property
    def kind(self) -> str:
        return self.about["cohort"]["outcome"]

    @property
    def is_ranked_by_test(self) -> bool:
        return self.settings["criterion"] is None

    @property
    def tested_unit(self) -> str:
        """What slopes and hazard ratios are in."""
        has_own_unit = self.settings["normalize"] == "usage" and self.kind == "survival"
        return self.unit if has_own_unit else self.log_unit

    @property
    def test(self) -> str:
        if self.kind == "survival":
            return "Cox score test"
        if self.settings["normalize"] == "usage":
            return "moderated t test against the gene's other exons (limma's diffSplice)"
        if self.kind == "value" or self.about["cohort"]["positive"]:
            return "moderated t test"
        return "moderated F test of all the classes"

    @property
    def allowing(self) -> str:
        """The rest of a sentence, if the tests' model has more than the outcome."""
        others = list(self.settings["model"][1:])
        return f", allowing for {joined(others)}" if others else ""

    def finding(self, n_found: int) -> str:
        """What so many features do."""
        if self.kind == "classes":
            return f"{'differs' if n_found == 1 else 'differ'} between the classes"
        outcome = "survival" if self.kind == "survival" else self.column
        return f"{'is' if n_found == 1 else 'are'} associated with {outcome}"

    @property
    def panel_model(self) -> str:
        if self.settings["method"] != "panel":
            return "a Gaussian process classifier"
        model = {"classes": "linear classifier", "value": "linear model", "survival": "linear risk score"}
        return f"a {model[self.kind]} that needs no other feature"

    def testing(self, *, weighted: bool) -> str:
        """For the methods paragraph."""
        adjusted = "p-values were adjusted by the Benjamini-Hochberg method."
        blanks = ""
        if self.covariates:
            blanks = " Samples with a blank or wild covariate were left out, and a skewed one also entered as its log."
        if self.kind == "survival":
            strata = " Batches were strata." if "batch" in self.settings["model"] else ""
            return (
                f"Each was tested with a {self.test} with Breslow's ties{self.allowing}, and hazard ratios with "
                f"Wald's 95% intervals came from the converged fit.{strata}{blanks} For a skewed or long-tailed "
                "feature the likelihood ratio test was used instead if its p was more than twice as large. "
                f"The {adjusted}"
            )
        return (
            f"Each was tested with a {self.test}{' with voom weights' if weighted else ''}, in a linear model of "
            f"{joined(list(self.settings['model']))}, and {adjusted}{blanks}"
        )
