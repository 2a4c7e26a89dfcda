"""Damage anywhere in a store or a model is an error that names the file."""

import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import omicsgpu as og
from omicsgpu.cli import main
from omicsgpu.data import checksums
from tests import cohorts

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A store and a model, each of many blocks."""
    folder = tmp_path_factory.mktemp("sound")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checksums, "BLOCK_BYTES", 1000)
        cohort = og.convert(cohorts.cohort(counts=True), out=folder / "store.h5")
        og.train(cohort, method="svm", device="cpu", out=folder / "model.h5")
    return folder


def flipped(source, folder, bit):
    content = bytearray(source.read_bytes())
    content[bit // 8] ^= 1 << bit % 8
    (folder / "spoilt.h5").write_bytes(content)
    return folder / "spoilt.h5"


def bits_of(path):
    """Some bits from all over a file, and one from each of its first and last bytes."""
    size = path.stat().st_size
    rng = np.random.default_rng(0)
    places = np.r_[:64, size - 80 : size, rng.integers(size, size=300)]
    return (8 * places + rng.integers(8, size=len(places))).tolist()


def bit_of_feature(path, feature):
    with h5py.File(path) as file:
        values = file["values"]
        return 8 * (values.id.get_chunk_info(0).byte_offset + feature * values[0].nbytes)


def test_check_finds_any_flipped_bit_of_a_store(sound, tmp_path):
    assert not og.check(sound / "store.h5").problems
    for bit in bits_of(sound / "store.h5"):
        [problem] = og.check(flipped(sound / "store.h5", tmp_path, bit)).problems
        assert "spoilt.h5 is damaged" in problem


def test_no_flipped_bit_of_a_store_is_read(sound, tmp_path):
    for bit in bits_of(sound / "store.h5"):
        with pytest.raises(og.InputError, match=r"spoilt\.h5 is damaged"):
            og.read(flipped(sound / "store.h5", tmp_path, bit)).to_frame()


def test_no_flipped_bit_of_a_model_is_loaded(sound, tmp_path):
    for bit in bits_of(sound / "model.h5"):
        with pytest.raises(og.InputError, match=r"spoilt\.h5 is damaged"):
            og.load_model(flipped(sound / "model.h5", tmp_path, bit))


@pytest.mark.parametrize(("name", "opener"), [("store.h5", og.read), ("model.h5", og.load_model)])
@given(start=st.floats(0, 0.99), kind=st.sampled_from(["cut", "zeroed", "longer", "gap"]))
def test_a_bad_copy_is_refused(sound, tmp_path, name, opener, start, kind):
    content = (sound / name).read_bytes()
    kept = content[: int(start * len(content))]
    copies = {
        "cut": kept,
        "zeroed": kept.ljust(len(content), b"\0"),
        "longer": content + b"\n",
        "gap": kept + content[len(kept) + 1 :],
    }
    (tmp_path / "spoilt.h5").write_bytes(copies[kind])
    with pytest.raises(og.InputError, match=r"spoilt\.h5 is .*damaged"):
        opener(tmp_path / "spoilt.h5")


def test_a_store_that_another_program_has_edited_is_refused(sound, tmp_path):
    with h5py.File(shutil.copy(sound / "store.h5", tmp_path), "r+") as file:
        file["values"][150, 3] += 1
    with pytest.raises(og.InputError, match=r"store\.h5 is damaged"):
        og.read(tmp_path / "store.h5").to_frame()


def test_values_are_verified_when_and_where_they_are_read(sound, tmp_path):
    expected = og.read(sound / "store.h5").values[:]
    cohort = og.read(flipped(sound / "store.h5", tmp_path, bit_of_feature(sound / "store.h5", 150)))
    on_a_worker = pickle.loads(pickle.dumps(cohort.values))
    for values in (cohort.values, on_a_worker):
        np.testing.assert_array_equal(values[:100], expected[:100])
        with pytest.raises(og.InputError, match="fail their checksum"):
            values.read_into(150, np.empty_like(expected[:1]))
    assert "spoilt.h5 is damaged" in og.check(cohort.select(np.arange(30))).problems[0]


def test_damage_after_a_first_pass_is_noticed(sound, tmp_path):
    cohort = og.read(shutil.copy(sound / "store.h5", tmp_path / "spoilt.h5"))
    cohort.to_frame()
    flipped(sound / "store.h5", tmp_path, bit_of_feature(sound / "store.h5", 150))
    with pytest.raises(og.InputError, match="damaged"):
        cohort.to_frame()


def test_a_command_on_damaged_values_exits_2_and_writes_nothing(sound, tmp_path, capsys):
    path = flipped(sound / "store.h5", tmp_path, bit_of_feature(sound / "store.h5", 150))
    assert main(["evaluate", str(path), "--out", str(tmp_path / "out")]) == 2
    assert "spoilt.h5 is damaged" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_check_says_that_format_1_has_no_checksums():
    for name, is_told in (("format-1", True), ("format-2", False)):
        found = og.check(FIXTURES / name / "store.h5")
        assert any("no checksums" in line for line in found.notices) == is_told
        assert not found.problems


def test_a_store_of_format_2_holds_what_one_of_format_1_does(tmp_path):
    shutil.copy(FIXTURES / "format-1" / "store.h5", tmp_path)
    converted = og.convert(tmp_path / "store.h5", out=tmp_path / "new.h5")
    old = og.read(tmp_path / "store.h5")
    for new in (converted, og.read(FIXTURES / "format-2" / "store.h5")):
        pd.testing.assert_frame_equal(new.to_frame(), old.to_frame())
        pd.testing.assert_frame_equal(pd.DataFrame(new.sheet), pd.DataFrame(old.sheet))
        assert np.array_equal(new.library_size, old.library_size)
        assert (new.scale, new.roles, list(new.zero_features)) == (old.scale, old.roles, ["silent"])


@pytest.mark.parametrize("method", sorted(path.stem for path in (FIXTURES / "format-2").glob("*.tsv")))
def test_a_model_of_format_2(method):
    folder = FIXTURES / "format-2"
    expected = pd.read_csv(folder / f"{method}.tsv", sep="\t", keep_default_na=False)
    data = folder / ("batches-store.h5" if method.endswith("batches") else "store.h5")
    layer = None
    if method.startswith("joint"):
        data = folder / "outcomes.h5"
        layer = {"protein": folder / "protein.h5"}
    cohorts.assert_same_predictions(og.predict(folder / f"{method}.h5", data, layer=layer), expected, 1e-9)
