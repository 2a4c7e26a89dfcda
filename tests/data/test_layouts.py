"""One table, saved in the ordinary other ways."""

import bz2
import csv
import gzip
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omicsgpu.data import turning
from omicsgpu.data.cohort import DENOISED_MARK
from omicsgpu.io import table
from omicsgpu.io.read import read
from omicsgpu.io.readers import lines, text
from omicsgpu.messages import InputError
from tests.data.tables import COUNTS, SAMPLES, SHEET, assert_holds, lines_of, noticed, rows_of, turned

ROWS = rows_of()
PLAIN = lines_of(ROWS)
TOTALS = COUNTS.sum(axis=0).tolist()
LAYOUTS = {
    "commas": lines_of(ROWS, ","),
    "semicolons": lines_of(ROWS, ";"),
    "aligned with spaces": lines_of([[f"{cell:>7}" for cell in row] for row in ROWS], " "),
    "spaces after commas": lines_of(ROWS, ", "),
    "Windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old Mac": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN[:-1],
    "R's short header": lines_of([SAMPLES, *ROWS[1:]], " "),
    "R's empty corner": lines_of([['""', *SAMPLES], *ROWS[1:]], ","),
    "R's row numbers": lines_of([[at or "", *row] for at, row in enumerate(ROWS)], ","),
    "all quoted": lines_of([[f'"{cell}"' for cell in row] for row in ROWS], ","),
    "separator at line ends": PLAIN.replace("\n", "\t\n"),
    "separator after rows only": lines_of([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "blank rows": lines_of([[], *ROWS[:4], [""] * 7, ["  "], *ROWS[4:], [], [""] * 7]),
    "title": "Counts, as exported; 2024\n\n" + PLAIN,
    "padded title": lines_of([["Counts"] + [""] * 6, ["Samples", 6] + [""] * 5, *ROWS]),
    "comments": "# made by a script\n" + PLAIN + "# the end\n",
    "commented header": "#" + PLAIN,
    "footnote": PLAIN + "Source: our own sequencing\n",
    "groups above": lines_of([["", *"NNNTTT"], *ROWS]),
    "units below": lines_of([ROWS[0], [""] + ["reads"] * 6, *ROWS[1:]]),
    "totals row": lines_of([*ROWS, ["Total", *TOTALS]]),
    "totals row in German": lines_of([*ROWS, ["Gesamt", *TOTALS]]),
    "totals column": lines_of([[*ROWS[0], "Sum"], *([*row, sum(row[1:])] for row in ROWS[1:])]),
    "names last": lines_of([[*row[1:], row[0]] for row in ROWS]),
    "annotations": lines_of(
        [["gene", "Chr", "Length", "GC", "about", *SAMPLES]]
        + [[row[0], 1, 900, 0.4, '"kinase, ""putative"""', *row[1:]] for row in ROWS[1:]],
        ",",
    ),
    "exponents": lines_of(rows_of([[f"{cell:.6E}" for cell in row] for row in COUNTS])),
    "thousands": lines_of(rows_of([[f"{cell:,.2f}" for cell in row] for row in COUNTS])),
    "thousands in spaces": lines_of(rows_of([[f"{cell:,}" for cell in row] for row in COUNTS])).replace(
        ",", "\u00a0"
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_the_same_cohort(write, layout):
    cohort = read(write("counts.txt", LAYOUTS[layout]))
    assert_holds(cohort)
    assert (cohort.scale, cohort.values.dtype) == ("counts", np.uint16)


@pytest.mark.parametrize(("name", "pack"), [("counts.gz", gzip.compress), ("COUNTS.TSV.BZ2", bz2.compress)])
def test_compressed(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(PLAIN.encode()))
    assert_holds(read(tmp_path / name))


def test_workbook_holds_notes_matrix_and_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for title, rows in (
        ("Table 1", [["A title"], [], *ROWS]),
        ("Samples", SHEET),
        ("Twice", rows_of(2 * COUNTS)),
    ):
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert_holds(read(path, samples=path, dataset="Twice"), 2 * COUNTS)
    del book["Twice"]
    book.save(path)
    cohort = read(path, samples=path)
    assert_holds(cohort)
    assert noticed(cohort, "worksheet 'Table 1'")


def test_decimal_commas(write):
    cohort = read(write("m.csv", lines_of(rows_of(COUNTS / 8), ";").replace(".", ",")), scale="linear")
    assert_holds(cohort, COUNTS / 8)
    assert noticed(cohort, "decimal")


@pytest.mark.parametrize(("mark", "decimal"), [(",", "point"), (".", "comma")])
def test_thousands_alone_are_ambiguous(write, mark, decimal):
    path = write("m.tsv", rows_of([[f"{cell:,}".replace(",", mark) for cell in row] for row in COUNTS]))
    with pytest.raises(InputError, match="--decimal"):
        read(path, scale="counts")
    assert_holds(read(path, decimal=decimal))


@pytest.mark.parametrize("corner", ["gene", ""])
def test_ids_that_look_like_numbers_stay_text(write, corner):
    samples, genes = ["001", "1E3", "2", "2.0", "10", "010"], [f"{number:03}" for number in range(12)]
    assert_holds(read(write("m.tsv", rows_of(COUNTS, genes, samples, corner))), COUNTS, genes, samples)


def test_names_that_resemble_headings_are_kept(write):
    genes = ["IDS", "GC", "MAX", "nan", "SET", "<script>", "=SUM(A1)", "a b", "é", "#7", "y", "END"]
    samples = ["Sample_S", "control", "treatment", "TP53", "thyroid", "x"]
    rows, sheet = rows_of(COUNTS, genes, samples), [["sample"], *([name] for name in samples)]
    assert_holds(read(write("m.tsv", rows)), COUNTS, genes, samples)
    genes[-1] = "ENDOG"
    path = write("t.tsv", turned(rows_of(COUNTS, genes, samples)))
    assert_holds(read(path, samples=write("s.tsv", sheet)), COUNTS, genes, samples)


def test_whole_numbers_of_every_length(write):
    values = np.array([[10**power + shift for shift in (-1, 0, 1)] for power in range(15, 0, -1)])
    genes = [f"g{at}" for at in range(15)]
    assert_holds(read(write("m.tsv", rows_of(values, genes, "abc"))), values, genes, "abc")
    long = read(write("m.tsv", "gene\ta\tb\ng1\t007\t100000000000000000000\n"))
    assert long.values[:].tolist() == [[7, 1e20]]


def test_denoised_table_is_known(write):
    cohort = read(write("m.tsv", rows_of(COUNTS / 512, corner=DENOISED_MARK)))
    assert (cohort.denoised, cohort.scale) == (True, "log")
    with pytest.raises(InputError, match="denoised"):
        read(cohort, scale="counts")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"gene\ta\tb\n", "no rows of numbers"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(PLAIN.encode()), "not UTF-8"),
        (bytes(range(100)), "not a text table"),
        (PLAIN[:-12].encode(), "line 13 has 5"),
        (PLAIN.replace("g3", "g3\t7").encode(), "line 5 has 8"),
        (lines_of(ROWS[1:]).encode(), "no header"),
        (lines_of([ROWS[0][:-1], *ROWS[1:]]).encode(), "has 6 cells, but its rows have 7"),
        (PLAIN.replace("a2", "").encode(), "1 sample with no ID"),
    ],
    ids=range(10),
)
def test_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "m.tsv").write_bytes(content)
    with pytest.raises(InputError, match=cause) as caught:
        read(tmp_path / "m.tsv")
    assert "m.tsv" in str(caught.value)


@pytest.mark.parametrize("name", ["m.tsv.gz", "m.xlsx", "m.parquet", "m.h5ad"])
def test_damaged_and_absent_files(tmp_path, name):
    with pytest.raises(InputError, match="No such file"):
        read(tmp_path / name)
    (tmp_path / name).write_bytes(gzip.compress(PLAIN.encode())[:-30])
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / name)


def test_limits(write, monkeypatch):
    path = write("m.tsv", PLAIN)
    for module, limit, words in [
        (lines, "MAX_LINE", "line of more"),
        (table, "MAX_FEATURES", "limits are"),
        (table, "MAX_SAMPLES", "limits are"),
    ]:
        with monkeypatch.context() as patch, pytest.raises(InputError, match=words):
            patch.setattr(module, limit, 5)
            read(path)


def test_many_pieces_and_bands(write, monkeypatch):
    monkeypatch.setattr(text, "PIECE_CHARACTERS", 300)
    monkeypatch.setattr(turning, "_IN_MEMORY_BYTES", 3000)
    monkeypatch.setattr(turning, "_BAND_BYTES", 20_000)
    values = np.random.default_rng(1).integers(1, 200, (700, 11)).astype(float)
    values[400], values[650] = 2.0**33, 0.1
    genes, samples = [f"g{at}" for at in range(700)], [f"s{at}" for at in range(11)]
    rows = rows_of(values, genes, samples)
    for layout, side in ((rows, "columns"), (turned(rows), "rows")):
        path = write("m.tsv", lines_of(layout).replace(".0", ""))
        assert_holds(read(path, scale="counts", samples_in=side), values, genes, samples)
    rows[600][3] = "oops"
    with pytest.raises(InputError, match=r"'oops' for 'g599' in 's2' \(line 601\)"):
        read(write("m.tsv", rows), scale="counts")


def names(prefix, most):
    tails = st.text("abXY019 ,;'\"|:+-é", max_size=5).map(str.strip)
    return st.lists(tails, min_size=2, max_size=most).map(
        lambda all_: [f"{prefix}{at}_{x}" for at, x in enumerate(all_)]
    )


@settings(max_examples=300)
@given(names("f", 9), names("s", 7), st.integers(0, 2**32), st.data())
def test_any_cohort_in_any_layout_reads_back(tmp_path, genes, samples, seed, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    random, shape = np.random.default_rng(seed), (len(genes), len(samples))
    scale = pick("counts", "linear", "log")
    values = {
        "counts": random.integers(1, pick(9, 10**4, 2**40), shape),
        "linear": random.lognormal(3, 6, shape),
        "log": random.normal(0, 5, shape),
    }[scale]
    separator, mark = pick(*"\t,; "), pick(".", ",")
    rows = rows_of(
        [[repr(x).replace(".", mark) for x in row] for row in values.tolist()], genes, samples, "id"
    )
    rows = turned(rows) if pick(False, True) else rows
    rows[0][:1] = pick(["id"], [], [""] if separator != " " else [])
    labels = random.choice(["None", "tumor"], len(samples))
    sheet = [["Sample ID", "Label"], *([samples[at], labels[at]] for at in random.permutation(len(samples)))]
    quoting, ending = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), pick("\n", "\r\n", "\r")
    opening = pick("", "\ufeff", "# a comment\n", "Title\n\n")
    name, pack = pick((".txt", bytes), (".gz", gzip.compress))
    for stem, content in (("matrix", rows), ("sheet", sheet)):
        out = io.StringIO()
        content.insert(pick(2, len(content)), [])
        csv.writer(out, delimiter=separator, quoting=quoting, lineterminator=ending).writerows(content)
        (tmp_path / (stem + name)).write_bytes(pack((opening + out.getvalue()).encode()))
    cohort = read(tmp_path / f"matrix{name}", samples=tmp_path / f"sheet{name}", scale=scale)
    assert_holds(cohort, values, genes, samples)
    assert list(cohort.sheet["Label"]) == list(labels)
