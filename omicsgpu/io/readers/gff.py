"""Reading genes and exons from GTF and GFF3 files, a piece at a time on every core."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from omicsgpu.device.threads import ordered_map
from omicsgpu.io.gene_models import PLACE, GeneModels, distinct_rows, links, symbols_by_gene
from omicsgpu.io.readers.lines import ending, is_compressed, open_bytes, reading
from omicsgpu.io.table import MAX_LINE
from omicsgpu.messages import InputError, track

PIECE_BYTES = 1 << 22
_COLUMNS = ("chromosome", "source", "type", "start", "end", "score", "strand", "phase", "attributes")
_USED = (*PLACE, "type", "attributes")
_RECORD = re.compile(rb"^[^#\t\n]+\t[^\t\n]*\t[^\t\n]+\t\d+\t\d+\t[^\t\n]*\t[-+.?]\t[012.]\t", re.MULTILINE)
_EXONS = (b"exon", b"exonic_part")
_UNUSED = (
    *(b"CDS", b"UTR", b"start_codon", b"stop_codon", b"five_prime_utr", b"three_prime_utr"),
    *(b"five_prime_UTR", b"three_prime_UTR", b"biological_region", b"cDNA_match", b"match", b"intron"),
)
_KIND_BEFORE_ID = r"^(?:gene|transcript|rna)[-:]"


def is_gff(path: Path) -> bool:
    """By its name or its first lines. A pipe can be read only once, and is taken for one."""
    if ending(path) in (".gtf", ".gff", ".gff3") or not path.is_file():
        return True
    with reading(path), open_bytes(path) as stream:
        return bool(_RECORD.search(stream.read(1 << 20)))


@dataclass
class _Pieces:
    """A stream in runs of whole lines, up to any sequences. Its length is a guess, good for sharing out work."""

    first: bytes
    stream: IO[bytes]
    path: Path

    def __len__(self) -> int:
        return self.path.stat().st_size * (25 if is_compressed(self.path) else 1) // PIECE_BYTES + 1

    def __iter__(self) -> Iterator[bytes]:
        piece = self.first
        while piece:
            records, sequences, _ = piece.partition(b"##FASTA") if b">" in piece else (piece, b"", b"")
            yield records or b"\n"
            piece = b"" if sequences else _piece_of(self.stream)


def _piece_of(stream: IO[bytes]) -> bytes:
    return stream.read(PIECE_BYTES) + stream.readline(MAX_LINE)


def read_gff(path: Path) -> GeneModels:
    with reading(path, pa.ArrowException), open_bytes(path) as stream:
        pieces = _Pieces(_piece_of(stream), stream, path)
        is_nested = _is_nested(_records(next(iter(pieces), b"\n"), path))
        parse = _nested_piece if is_nested else _flat_piece
        parsed = ordered_map(lambda piece: parse(_records(piece, path)), cast(Sequence[bytes], pieces))
        parts = list(parsed if len(pieces) < 16 else track(parsed, f"Reading {path.name}", len(pieces)))
        if not parts:
            raise InputError(f"The annotation {path} is empty. Download or copy it again.")
        exons, others = map(pa.concat_tables, zip(*parts, strict=True))
    if is_nested:
        exons, others = _with_genes(exons, others)
    exons = exons.filter(pc.field("gene") != "")
    others = others.filter(pc.field("gene") != "")
    if not len(others):
        raise InputError(f"{path} names no genes. A GTF needs gene_id, and a GFF3 needs ID and Parent.")
    names = [links(others, "transcript"), links(exons, "exon"), links(others, "entrez")]
    places = (exons if len(exons) else others).select([*PLACE, "gene"])
    symbols = symbols_by_gene(others["gene"].to_pylist(), map(unquote, others["symbol"].to_pylist()))
    return GeneModels(str(path), symbols, names, places, has_exons=len(exons) > 0)


def _records(piece: bytes, path: Path) -> pa.Table:
    """The lines that may be genes, transcripts or exons. Their attributes stay bytes, in whatever encoding."""
    misfits = []

    def pass_over(row: Any) -> str:
        if row.text.strip() and not row.text.startswith(("#", "track ", "browser ")):
            misfits.append(row.text)
        return "error" if misfits else "skip"

    try:
        rows = csv.read_csv(
            pa.BufferReader(piece),
            csv.ReadOptions(use_threads=False, block_size=len(piece) + 1, column_names=_COLUMNS),
            csv.ParseOptions(delimiter="\t", quote_char=False, invalid_row_handler=pass_over),
            csv.ConvertOptions(column_types=dict.fromkeys(_USED, pa.binary()), include_columns=_USED),
        )
    except pa.ArrowInvalid:
        if not misfits:
            raise
        raise InputError(
            f"{path} has a line without the nine tab-separated fields of a GTF or GFF3: {misfits[0][:60]!r}. "
            "Download or copy it again."
        ) from None
    is_comment = pc.or_(pc.starts_with(rows["chromosome"], "#"), pc.equal(rows["type"], b""))
    return rows.filter(pc.invert(pc.or_(is_comment, pc.is_in(rows["type"], pa.array(_UNUSED)))))


def _attribute(records: pa.Table, name: str) -> pa.ChunkedArray:
    """Each record's value of an attribute, in GTF's spelling or GFF3's; "" where it has none."""
    return _found(records, rf'\b(?:{name})[ =]"*(?P<value>[^";]*)')


def _found(records: pa.Table, pattern: str) -> pa.ChunkedArray:
    values = pc.struct_field(pc.extract_regex(records["attributes"], pattern), "value")
    return pc.utf8_trim_whitespace(values.cast(pa.string()).fill_null(""))


def _symbols(records: pa.Table) -> pa.ChunkedArray:
    """`gene` and `Name` count only where there is no `gene_name`."""
    symbols = _attribute(records, "gene_name|gene_symbol")
    others = _found(records, r'(?:^|;) *(?:gene "|gene=|Name=)(?P<value>[^";]*)')
    return pc.if_else(pc.equal(symbols, ""), others, symbols)


def _entrez_ids(records: pa.Table) -> pa.ChunkedArray:
    return _found(records, r"GeneID:(?P<value>\d+)")


def _places(records: pa.Table) -> dict[str, pa.ChunkedArray]:
    places = {name: records[name].cast(pa.string()) for name in PLACE}
    return places | {name: places[name].cast(pa.int64()) for name in ("start", "end")}


def _is_exon(records: pa.Table) -> pa.ChunkedArray:
    return pc.is_in(records["type"], pa.array(_EXONS))


def _is_nested(records: pa.Table) -> bool:
    """Whether an exon's gene is found through its parents, as in Ensembl's GFF3, and not on its own line."""
    has = partial(pc.match_substring, records["attributes"])
    is_orphan = pc.and_not(has("Parent="), has("gene_id"))
    return pc.any(is_orphan).as_py() or not pc.any(has("gene_id")).as_py()


def _flat_piece(records: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The distinct exons, and one row for each gene and transcript."""
    genes = _attribute(records, "gene_id")
    transcripts = _attribute(records, "transcript_id")
    rows = pa.table({**_places(records), "gene": genes, "transcript": transcripts})
    exons = rows.drop_columns("transcript").append_column("exon", _attribute(records, "exon_id"))
    # A transcript's lines all name one symbol, so only the first is searched.
    keys = pc.binary_join_element_wise(genes, transcripts, "\t")
    firsts = pc.index_in(pc.unique(keys), keys.combine_chunks())
    heads = records.take(firsts)
    others = rows.take(firsts).append_column("symbol", _symbols(heads))
    return distinct_rows(exons.filter(_is_exon(records))), others.append_column("entrez", _entrez_ids(heads))


def _nested_piece(records: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The exons, and the records that may be their parents."""
    parent = r"(?:^|;) *Parent=(?P<value>[^;,]*)"
    exons = records.filter(_is_exon(records))
    others = records.filter(pc.invert(_is_exon(records)))
    about_others = {
        "id": _found(others, r"(?:^|;) *ID=(?P<value>[^;]*)"),
        "parent": _found(others, parent),
        "is_gene": pc.ends_with(others["type"], "gene"),
        "gene": _attribute(others, "gene_id"),
        "symbol": _symbols(others),
        "entrez": _entrez_ids(others),
    }
    about_exons = {"parent": _found(exons, parent), "exon": _attribute(exons, "exon_id")}
    return pa.table(_places(exons) | about_exons), pa.table(_places(others) | about_others)


def _with_genes(exons: pa.Table, others: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The tables of `_nested_piece` as those of `_flat_piece`: each record takes the gene of its topmost parent."""
    others = others.filter(pc.field("id") != "").combine_chunks()
    ids = others["id"]
    tops = pc.coalesce(pc.index_in(others["parent"], ids), pc.index_in(ids, ids))
    # Twice doubled, a step reaches four levels up: a mature miRNA needs two.
    for _ in range(2):
        tops = tops.take(tops)
    own_names = pc.replace_substring_regex(ids, _KIND_BEFORE_ID, "")
    genes = pc.if_else(pc.equal(others["gene"], ""), own_names, others["gene"]).take(tops)
    of_exons = genes.take(pc.index_in(exons["parent"], ids)).fill_null("")
    resolved = {
        **{name: others[name] for name in PLACE},
        "gene": genes,
        "transcript": own_names,
        **{name: others[name].take(tops) for name in ("symbol", "entrez")},
    }
    is_in_gene = pc.or_(others["is_gene"].take(tops), pc.is_in(genes, pc.unique(of_exons)))
    exons = exons.drop_columns("parent").append_column("gene", of_exons)
    return distinct_rows(exons), pa.table(resolved).filter(is_in_gene)
