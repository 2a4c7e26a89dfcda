"""The command that reproduces the papers."""

import re

import numpy as np
import pytest

import omicsgpu as og
from benchmarks.papers import __main__ as command
from benchmarks.papers import gra_gp
from benchmarks.papers.trial import trial
from omicsgpu.methods.classify.plda import PLDA
from tests import cohorts


def test_the_exon_experiment_runs_on_a_firehose_file(tmp_path, capsys):
    rng, kinds = np.random.default_rng(0), ["01A"] * 40 + ["11A"] * 24
    barcodes = [f"TCGA-AA-{number % 40:04}-{kind}-01R-A000-07" for number, kind in enumerate(kinds)]
    lines = [
        ["Hybridization REF", *np.repeat(barcodes, 3)],
        ["exon", *["raw_counts", "median_length_normalized", "RPKM"] * 64],
    ]
    for exon, counts in enumerate(rng.poisson(rng.lognormal(4, 0.5, (600, 64)))):
        measures = [measure for count in counts for measure in (count, count / 90, count / 7)]
        lines.append([f"chr1:{100 * exon + 1}-{100 * exon + 90}:+", *measures])
    path = tmp_path / "exon_expression.data.txt"
    path.write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
    command.main(["--exons", str(path)])
    [(leaky, clean)] = re.findall(r"64 × 600 \| `dca-svm` \| – / (\S+) / (\S+)", capsys.readouterr().out)
    # The file is noise, sorted by class.
    assert float(leaky) > 90 and float(clean) < 75


@pytest.mark.parametrize(
    ("words", "message"), [([], "OMICSGPU_TEST_DATA"), (["--exons", "none.txt"], "none.txt")]
)
def test_missing_input_is_named(monkeypatch, capsys, words, message):
    monkeypatch.delenv("OMICSGPU_TEST_DATA", raising=False)
    with pytest.raises(SystemExit, match="2"):
        command.main(words)
    assert message in capsys.readouterr().err


def test_a_poisson_panel_is_plda_with_that_many_features():
    with trial(cohorts.cohort(30, 320, counts=True), 2, 1) as probes:
        first, test = probes.sets.parts[0].take(slice(0, 1)), probes.splits[0].test
        actual, low, high = gra_gp._poisson_panels(probes, "median-ratio", False)[10][0].scores, 0.0, 1e3
        for _ in range(45):
            rho = (low + high) / 2
            model = PLDA("median-ratio", False, rho).fit(first)
            low, high = (rho, high) if model.log_ratios.any(axis=1).sum() > 10 else (low, rho)
        expected = model.discriminants(first.samples())[test]
    np.testing.assert_allclose(np.diff(actual), np.diff(expected), rtol=0, atol=1e-6)


def test_only_the_tables_of_the_page_are_rewritten():
    page = "One.\n<!-- a -->\nold\n<!-- end -->\nTwo."
    assert command.filled(page, {"a": "new"}) == "One.\n<!-- a -->\n\nnew\n\n<!-- end -->\nTwo."
    with pytest.raises(og.OmicsgpuError, match="differ in: a, b"):
        command.filled(page, {"b": "new"})
