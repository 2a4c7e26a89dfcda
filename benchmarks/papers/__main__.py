"""Reproduce both papers, and write the tables and figures of docs/measurements/papers.md.

OMICSGPU_TEST_DATA=FOLDER python -m benchmarks.papers [--cache FOLDER]
python -m benchmarks.papers --exons FILE
"""

import argparse
import os
import pickle
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.papers import dca_svm, figures, gra_gp, published
from benchmarks.papers.trial import cohort_in, table
from omicsgpu.io.read import read
from omicsgpu.messages import OmicsgpuError

T = TypeVar("T")
DOCS = Path(__file__).parents[2] / "docs"
PAGE = DOCS / "measurements" / "papers.md"


@dataclass(frozen=True)
class Steps:
    """Runs each named step, or takes its result from the cache folder."""

    cache: Path | None

    def __call__(self, name: str, function: Callable[..., T], *arguments: Any) -> T:
        print(name, file=sys.stderr)
        if self.cache is None:
            return function(*arguments)
        path = self.cache / f"{name}.pickle"
        if not path.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(function(*arguments)))
        return pickle.loads(path.read_bytes())


def first_paper(folder: Path, step: Steps) -> dict[str, str]:
    cohorts = {name: cohort_in(folder / own, scale="log") for name, own in dca_svm.COHORTS.items()}
    sizes = published.CLASS_SIZES
    tables = {
        "cohorts": table(
            ["Cohort", "The paper: tumours + normals", "Ours: samples × genes"],
            [
                [name, "{} + {}".format(*sizes[name]), f"{own.n_samples} × {own.n_features:,}"]
                for name, own in cohorts.items()
            ],
        ),
        "noise": dca_svm.noise_table(
            {name: step(f"noise-{name}", dca_svm.on_noise, *sizes[name]) for name in sizes}
        ),
        "orders": dca_svm.orders_table(
            {name: step(f"orders-{name}", dca_svm.orders, own) for name, own in cohorts.items()}
        ),
    }
    for title, experiment in dca_svm.EXPERIMENTS.items():
        means = {
            name: step(f"{title}-{name}", dca_svm.compare, own, experiment) for name, own in cohorts.items()
        }
        tables[title] = dca_svm.comparison_table(means, experiment.paper)
    return tables


def second_paper(folder: Path, step: Steps, figure_folder: Path) -> dict[str, str]:
    cohorts = {name: cohort_in(folder / name) for name in gra_gp.COHORTS}
    profiles = {gra_gp.COHORTS[name]: figures.Profile.of(own) for name, own in cohorts.items()}
    curves = {
        gra_gp.COHORTS[name]: step(f"curves-{name}", gra_gp.panel_curves, own)
        for name, own in cohorts.items()
    }
    figure_folder.mkdir(exist_ok=True)
    for name, figure in {
        "heat-maps": figures.heat_maps(profiles),
        "top-three": figures.top_three(profiles),
        "panel-sizes": figures.curves(curves),
    }.items():
        figure.savefig(figure_folder / f"papers-{name}.png", dpi=90)
    results = {name: step(f"tables-{name}", gra_gp.compare, own) for name, own in cohorts.items()}
    return {"context": gra_gp.context_table(results)} | {
        f"{title}-{name}": gra_gp.comparison_table(name, own, rivals)
        for title, rivals in {"selectors": gra_gp.SELECTORS, "classifiers": gra_gp.CLASSIFIERS}.items()
        for name, own in results.items()
    }


def filled(page: str, tables: Mapping[str, str]) -> str:
    """The page with each table between the comments `<!-- NAME -->` and `<!-- end -->`."""
    pattern = r"(?s)<!-- ([\w-]+) -->.*?<!-- end -->"
    if odd := set(re.findall(pattern, page)) ^ set(tables):
        raise OmicsgpuError(f"The page's places and the tables differ in: {', '.join(sorted(odd))}.")
    return re.sub(pattern, lambda place: f"<!-- {place[1]} -->\n\n{tables[place[1]]}\n\n<!-- end -->", page)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.papers", description=__doc__.splitlines()[0])
    parser.add_argument("--cache", type=Path, help="a folder that keeps finished steps for the next run")
    parser.add_argument(
        "--exons", metavar="FILE", help="instead, print the exon experiment on this Firehose file"
    )
    parser.add_argument(
        "--measure", default="RPKM", help="the exon file's measure (default: RPKM, as in the paper)"
    )
    parser.add_argument(
        "--samples", metavar="SHEET", help="labels for the exon file (default: from its barcodes)"
    )
    arguments, data = parser.parse_args(argv), os.environ.get("OMICSGPU_TEST_DATA")
    try:
        if arguments.exons:
            print(
                dca_svm.exon_tables(
                    read(arguments.exons, measure=arguments.measure, samples=arguments.samples)
                )
            )
        elif data:
            folder, step = Path(data) / "cohorts", Steps(arguments.cache)
            tables = second_paper(folder, step, DOCS / "figures") | first_paper(folder, step)
            PAGE.write_text(filled(PAGE.read_text("utf-8"), tables), "utf-8")
        else:
            parser.error("set OMICSGPU_TEST_DATA to the folder that holds cohorts/, or give --exons")
    except OmicsgpuError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
