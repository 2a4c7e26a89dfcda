"""Naming the formats that are not read, with what to do about each."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from omicsgpu.data.columns import USUAL_NAMES, is_identifier
from omicsgpu.data.names import bare
from omicsgpu.io.readers.formats import HTSEQ, SCALE_OF_MEASURE
from omicsgpu.io.table import Table
from omicsgpu.messages import InputError

_COUNT = "Count the reads per gene first, as with featureCounts or salmon"
_EXPORT = "Export the matrix as CSV"
_SUMMARISE = "Make a matrix of all the arrays first, as with limma or oligo"
_FORMATS = (
    (
        rb"\s*<Header>|.*<Code_Summary>",
        "a NanoString RCC or DCC file",
        "Export a table of counts, as from nSolver",
    ),
    (rb"\[CEL\]|@\0\0\0\x04\0\0\0|;\x01\0\0\0", "an Affymetrix CEL file", _SUMMARISE),
    (rb"IDAT[\x01-\x03]\0", "an Illumina IDAT file", _SUMMARISE),
    (rb"ATF\s+1\.0", "a GenePix file", _SUMMARISE),
    (rb"TYPE\t.*\nFEPARAMS\t", "an Agilent Feature Extraction file", _SUMMARISE),
    (
        rb"(?:.*\n)?\^(?:SERIES|SAMPLE|PLATFORM) = ",
        "a GEO SOFT file",
        "Give the series matrix or a supplementary table",
    ),
    (
        rb"BAM\x01|CRAM[\x01-\x04]|\x1f\x8b\x08\x04.{8}BC\x02|@(?:HD|SQ)\t",
        "a file of alignments (BAM, CRAM or SAM)",
        _COUNT,
    ),
    (rb"@[^\n]*\n[ACGTN]{10}", "a FASTQ file of reads", _COUNT),
    (rb">[^\n]*\n[A-Za-z]{20}", "a FASTA file of sequences", _COUNT),
    (rb"##fileformat=VCF", "a VCF file of variants", "Give a matrix of expression values"),
    (
        rb"##gff-version|(?:#[^\n]*\n)*(?:[^\t\n]+\t){3}\d+\t\d+\t[^\t\n]+\t[-+.]\t[.012]\t\w+[ =]",
        "a GTF or GFF annotation",
        "Give a matrix of expression values",
    ),
    (
        rb"FCS[23]\.\d  ",
        "an FCS file of cytometry events",
        "Sum the events per sample, and save the table as CSV",
    ),
    (rb"ARROW1|FEA1", "a Feather file", "Save it as Parquet"),
    (rb"\x93NUMPY", "a NumPy array, which has no names", "Save it as a DataFrame, in Parquet"),
    (rb"\x80[\x02-\x05]", "a Python pickle, which is unsafe to open", "Save the DataFrame as Parquet"),
    (rb"MATLAB \d\.\d MAT", "a MATLAB file", _EXPORT),
    (rb"\$FL[23]@", "an SPSS file", _EXPORT),
    (rb"<stata_dta>", "a Stata file", _EXPORT),
    (rb"\0{12}\xc2\xea\x81\x60", "a SAS file", _EXPORT),
    (rb"SQLite format 3\0", "an SQLite database", _EXPORT),
    (rb"%PDF-", "a PDF document", "Give the table itself, as CSV or xlsx"),
    (
        rb"(?i:\s*<(?:!doctype|html|\?xml|table))",
        "a web page or an XML file",
        "Download the table again, or save it as xlsx",
    ),
    (rb'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:', "a JSON file", _EXPORT),
    (
        rb"version https://git-lfs",
        "a Git LFS pointer, not the file itself",
        "Fetch the file with git lfs pull",
    ),
    (rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd", "packed with 7-Zip, RAR or Zstandard", "Unpack it"),
    (rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]", "R data", "End its name with .rds or .RData"),
    (rb"%%MatrixMarket", "a Matrix Market file", "End its name with .mtx"),
    (rb"PAR1\x15", "a Parquet file", "End its name with .parquet, uncompressed"),
    (rb"\x89HDF\r\n", "a compressed HDF5 file", "Unpack it"),
    (rb".{257}ustar[\0 ]", "a tar archive", "End its name with .tar, or unpack it"),
    (rb"PK\x03\x04", "a zip archive or a workbook", "End its name with .zip or .xlsx, or unpack it"),
    (rb"\xd0\xcf\x11\xe0", "an Office document", "If it is a workbook, end its name with .xls"),
)
"""How each starts, what it is, and the fix."""

_MEASURES = frozenset(
    {
        *SCALE_OF_MEASURE,
        *(
            "value",
            "values",
            "expression",
            "expr",
            "exprs",
            "npx",
            "intensity",
            "abundance",
            "signal",
            "quantity",
        ),
        *("ct", "cq", "reads", "concentration", "freq", "logcpm", "ntpm", "level", "rfu"),
    }
)
_CLASS_HEADINGS = {name for role in ("label", "batch") for tier in USUAL_NAMES[role] for name in tier}
_MOST_LONG_COLUMNS = 30


def refuse_other_format(path: Path, start: bytes) -> None:
    """Refuse a file that would be read as text, if its first bytes show that it is something else."""
    start = start.removeprefix(b"\xef\xbb\xbf")
    for pattern, what, fix in _FORMATS:
        if re.match(pattern, start, re.DOTALL):
            raise InputError(f"{path} is {what}, and cannot be read as it is. {fix}.")


def refuse_long_table(table: Table) -> None:
    """Refuse a table with a row for each sample and feature: it has one measure, and no row has its own name."""
    n_rows, n_columns = table.values.shape
    if n_rows < 4 or n_columns > _MOST_LONG_COLUMNS:
        return
    if n_columns > 1 and _MEASURES.isdisjoint(map(bare, table.columns.names)):
        return
    names = table.rows.names
    is_numbered = not is_identifier(table.corner) and _are_row_numbers(names)
    keys = [column for heading, column in table.rows.notes.items() if bare(heading) not in _CLASS_HEADINGS]
    keys = [column for column in keys if not _are_row_numbers(column)]
    uses = [Counter(column) for column in (keys if is_numbered else [names, *keys])]
    if any(2 * len(counts) > n_rows for counts in uses):
        return
    has_two_keys = sum(len(counts) > 1 for counts in uses) > 1
    # A tool's measures are read without the other columns, so that only the names can show it.
    repeats_evenly = not is_numbered and len(set(uses[0].values())) == 1
    has_no_names = is_numbered and table.fixed and not table.format.startswith(HTSEQ.name)
    if has_two_keys or repeats_evenly or has_no_names:
        raise InputError(
            f"{table.source} is a long table, with a row for each sample and feature. Make it wide, with a column "
            "for each sample, as with pivot_wider in R or pivot in pandas."
        )


def _are_row_numbers(names: np.ndarray) -> bool:
    first = 0 if names[0] == "0" else 1
    return all(name == str(number) for number, name in enumerate(names, first))
