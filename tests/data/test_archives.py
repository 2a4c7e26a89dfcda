"""Archives of per-sample files."""

import gzip
import io
import tarfile
import tempfile
import zipfile

import pandas as pd
import pytest

from omicsgpu.io.read import read
from omicsgpu.io.readers import archives
from omicsgpu.messages import InputError
from tests.data.tables import COUNTS, GENES, LABELS, SAMPLES, assert_holds, lines_of, noticed, rows_of

FILES = {
    f"{sample}.txt": lines_of(zip(GENES, counts, strict=True)).encode()
    for sample, counts in zip(SAMPLES, COUNTS.T, strict=True)
}


@pytest.fixture(autouse=True)
def nothing_is_left(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert not list(scratch.iterdir())


def pack(path, files):
    """Write an archive. In a tar, content that is text is the target of a link."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w" if path.suffix == ".tar" else "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type = tarfile.SYMTYPE
                member.linkname = content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.tgz", "a.zip"])
def test_an_archive_is_read_as_its_folder(tmp_path, name):
    files = {f"./run/{name}": content for name, content in reversed(FILES.items())}
    path = pack(tmp_path / name, {**files, "MANIFEST.txt": b"id", "__MACOSX/._a1.txt": b"\0"})
    cohort = read(path)
    assert_holds(cohort)
    assert noticed(cohort, f"in {path}: 'MANIFEST.txt'")


def test_geo_names_match_by_accession_or_by_the_rest(tmp_path):
    files = {
        f"GSM10{at}_{name}.gz": gzip.compress(content) for at, (name, content) in enumerate(FILES.items())
    }
    path = pack(tmp_path / "GSE1_RAW.tar", files)
    for ids in (SAMPLES, [f"GSM10{at}" for at in range(6)]):
        assert_holds(read(path, samples=pd.Series(LABELS, ids)[::-1]), samples=ids)


def test_one_matrix_and_an_archive_for_each_sample(tmp_path):
    assert_holds(read(pack(tmp_path / "m.zip", {"m.tsv": lines_of(rows_of()).encode()})))
    (tmp_path / "each").mkdir()
    inner = [
        pack(tmp_path / "each" / f"{sample}.tar.gz", {"quant.sf": b"Name\tNumReads\n" + content})
        for sample, content in zip(SAMPLES, FILES.values(), strict=True)
    ]
    outer = pack(tmp_path / "all.tar", {path.name: path.read_bytes() for path in inner})
    for data in (inner, tmp_path / "each", outer):
        assert_holds(read(data))
    with pytest.raises(InputError, match="within two others"):
        read(pack(tmp_path / "deep.zip", {"all.tar": outer.read_bytes()}))


def test_a_fault_names_the_file_in_its_archive(tmp_path):
    with pytest.raises(InputError, match=r"a\.zip/a2\.txt is empty"):
        read(pack(tmp_path / "a.zip", {**FILES, "a2.txt": b""}))


@pytest.mark.parametrize("name", ["a.tar", "a.zip"])
def test_nothing_is_written_outside(tmp_path, name):
    with pytest.raises(InputError, match="lies outside"):
        read(pack(tmp_path / name, {**FILES, "../../../escaped.txt": b"x"}))
    assert_holds(read(pack(tmp_path / name, {str(tmp_path / key): value for key, value in FILES.items()})))
    assert {path.name for path in tmp_path.iterdir()} == {name, "scratch"}


def test_links_lead_only_to_other_members(tmp_path):
    (outside := tmp_path / "a2.txt").write_bytes(FILES["a2.txt"])
    for target in (str(outside), "a2.txt"):
        with pytest.raises(InputError, match="is a link"):
            read(pack(tmp_path / "a.tar", {**FILES, "a2.txt": target}))
    assert_holds(read(pack(tmp_path / "a.tar", {**FILES, "a2.txt": ".real", ".real": FILES["a2.txt"]})))


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.zip"])
def test_damage_never_loses_a_sample(tmp_path, name):
    whole = pack(path := tmp_path / name, FILES).read_bytes()
    cuts = range(0, 6 * 1024 + 1, 256) if name == "a.tar" else range(0, len(whole), 37)
    # In the third file's header of a plain tar, and in the first file's content of a zip.
    place = {"a.tar": 2050, "a.tar.gz": len(whole) // 3, "a.zip": 60}[name]
    flipped = whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]
    for content in (flipped, *(whole[:cut] for cut in cuts)):
        path.write_bytes(content)
        with pytest.raises(InputError, match="cut short, damaged"):
            read(path)


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 0)
    with pytest.raises(InputError, match="100 times its size"):
        read(pack(tmp_path / "a.zip", {"a.txt": bytes(1 << 20)}))
    monkeypatch.setattr(archives, "MAX_FILES", 5)
    with pytest.raises(InputError, match="over 5 files"):
        read(pack(tmp_path / "a.zip", FILES))
