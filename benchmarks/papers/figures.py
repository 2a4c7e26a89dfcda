"""The second paper's Figures 3 to 7."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure

from benchmarks.papers.trial import trial
from omicsgpu.data.cohort import Cohort
from omicsgpu.methods.select.gra import GRA
from omicsgpu.report.canvas import COLOURS

_MARKERS = "o^sDv"


class Profile(NamedTuple):
    """Counts and voom's E (samples × features, by class), each sample's class, and E of GRA's top three."""

    counts: np.ndarray
    logs: np.ndarray
    classes: np.ndarray
    markers: pd.DataFrame

    @classmethod
    def of(cls, cohort: Cohort) -> "Profile":
        with trial(cohort, 5, 1) as probes:
            design = probes.design
            order = np.argsort(design.labels, kind="stable")
            values = probes.whole.samples().values(np.arange(cohort.n_features))[order]
            [best] = GRA("none").select(probes.whole, 3)
            markers = pd.DataFrame(values[:, best], columns=design.cohort.feature_ids[best])
            classes = np.array(design.classes)[design.labels[order]]
            return cls(design.cohort.values[:].T[order], values, classes, markers)


def heat_maps(profiles: Mapping[str, Profile]) -> Figure:
    figure = Figure(figsize=(9, 5), layout="constrained")
    for row, (name, profile) in zip(figure.subplots(2, 2), profiles.items(), strict=True):
        classes, starts, sizes = np.unique(profile.classes, return_index=True, return_counts=True)
        for axes, (unit, values) in zip(
            row, {"counts": profile.counts, "voom's E": profile.logs}.items(), strict=True
        ):
            norm = TwoSlopeNorm(values.mean(), values.min(), values.max())
            image = axes.imshow(values, "RdBu_r", norm, aspect="auto", interpolation="nearest")
            bar = figure.colorbar(image, ticks=[norm.vmin, norm.vcenter, norm.vmax])
            bar.set_ticklabels([f"{tick:,.{0 if unit == 'counts' else 1}f}" for tick in bar.get_ticks()])
            axes.axhline(starts[1] - 0.5, color="black")
            axes.set_yticks(starts + sizes / 2, classes)
            axes.locator_params("x", nbins=4)
            axes.set(title=f"{name}: {unit}", xlabel="Feature")
    return figure


def top_three(profiles: Mapping[str, Profile]) -> Figure:
    figure = Figure(figsize=(9, 4.2))
    figure.subplots_adjust(0, 0.08, 0.95, 0.93, 0.1)
    for place, (name, profile) in enumerate(profiles.items(), 1):
        axes: Any = figure.add_subplot(1, 2, place, projection="3d", title=name)
        for (label, points), colour, marker in zip(
            profile.markers.groupby(profile.classes), COLOURS, _MARKERS, strict=False
        ):
            axes.scatter(
                *points.to_numpy().T, color=colour, marker=marker, label=label, depthshade=False, s=14
            )
        axes.set(**dict(zip(("xlabel", "ylabel", "zlabel"), profile.markers, strict=True)))
        axes.legend(loc="upper left")
    return figure


def curves(accuracies: Mapping[str, pd.DataFrame]) -> Figure:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, (name, means) in zip(figure.subplots(1, 2), accuracies.items(), strict=True):
        for method, colour, marker in zip(means, COLOURS, _MARKERS, strict=False):
            axes.semilogx(means[method], color=colour, marker=marker, markersize=4, label=method)
        axes.set_xticks(means.index, means.index, fontsize=8)
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.set(title=name, xlabel="Features", ylabel="Accuracy, %")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure
