"""The options of reading, as the command line and Python name them. Imports nothing heavy."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict


class Option(NamedTuple):
    name: str
    metavar: str | None
    choices: tuple[str, ...] | None
    help: str
    repeatable: bool = False


OPTIONS = (
    Option(
        "samples", "SHEET", None, "sample sheet: TSV, CSV, a workbook, R data or CLS; or one per matrix", True
    ),
    Option(
        "scale",
        "counts|linear|log",
        None,
        "what the values are; found for counts; one per matrix: counts,log",
    ),
    Option("label", "COLUMN", None, "the sheet's column of classes"),
    Option("positive", "CLASS", None, "the positive class (default: the one that is not normal)"),
    Option("value", "COLUMN", None, "in place of --label: the column of a number to predict"),
    Option("time", "COLUMN", None, "in place of --label: the column of times to the event or to censoring"),
    Option(
        "event", "COLUMN[=A,B]", None, "with --time: the column of events; A and B are its entries for one"
    ),
    Option("covariates", "A,B|none", None, "the sheet's clinical columns, to use beside the matrix"),
    Option("layer", "NAME=FILE[,SCALE]", None, "another matrix of the same samples; may be repeated", True),
    Option("group", "COLUMN|none", None, "samples that share this stay in one fold (default: the patient)"),
    Option("batch", "COLUMN|none", None, "the sheet's column of batches (default: 'batch')"),
    Option("id_column", "COLUMN", None, "the sheet's column of sample IDs"),
    Option(
        "where",
        "COLUMN=A,B",
        None,
        "keep the samples with these entries, or with != the others; may be repeated",
        True,
    ),
    Option("features", "FILE", None, "keep the features of this list, or of this other matrix"),
    Option("feature_column", "COLUMN", None, "the matrix's column that names the features"),
    Option("annotation", "FILE", None, "a GTF, GFF3 or table that gives the features' genes and symbols"),
    Option("measure", "NAME", None, "which measure to read where a file has several (default: raw counts)"),
    Option("samples_in", None, ("rows", "columns"), "where the matrix has its samples"),
    Option(
        "dataset", "NAME", None, "the dataset of an HDF5 file, AnnData layer, R object or worksheet to read"
    ),
    Option("decimal", None, ("point", "comma"), "the decimal mark of a text table"),
)


class ReadOptions(TypedDict, total=False):
    """The keywords of `omicsgpu.read`."""

    samples: Any
    scale: str | None
    label: str | None
    positive: str | None
    value: str | None
    time: str | None
    event: str | None
    covariates: str | Sequence[str] | None
    layer: str | Sequence[str] | Mapping[str, Any] | None
    group: str | None
    batch: str | None
    id_column: str | None
    where: str | Sequence[str] | Mapping[str, Any] | None
    features: Any
    feature_column: str | None
    annotation: Any
    measure: str | None
    samples_in: str | None
    dataset: str | None
    decimal: str | None
    known_features: Collection[str] | None
    default_scale: str | None
    keep_missing: bool
    keep_logs: bool
