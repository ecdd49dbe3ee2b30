"""Saved files."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from statsmodels.api import OLS

from supermice import MICE, Imputations, Survey
from supermice.exceptions import DataError, SettingError
from tests.columns.dtypes import EXAMPLES
from tests.engine.frames import simple, tangled
from tests.imputations.helpers import assert_same_sets, generate

SAVED = Path(__file__).with_name("format_1.smi")


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(5, 125, 2, name=3),
        pd.Index([f"é{i}" for i in range(59)] + [None], name="who"),
        pd.Index([(i, "a") if i % 2 else i for i in range(60)], tupleize_cols=False),
        pd.date_range("2020", periods=60, freq="MS", tz="Asia/Tokyo"),
        pd.period_range("2020", periods=60, freq="Q"),
        pd.MultiIndex.from_product([pd.Categorical(["b", "a"]), range(30)], names=["id", None]),
    ],
)
def test_a_saved_file_holds_everything(tmp_path, index):
    frame = pd.DataFrame(EXAMPLES).rename(columns={"Int64": 0}).set_axis(index)
    sets = generate(frame, predictors={name: [] for name in frame}, method="sample")
    sets.save(tmp_path / "sets")
    assert_same_sets(Imputations.load(tmp_path / "sets"), sets)
    assert [path.name for path in tmp_path.iterdir()] == ["sets"]


def test_provenance_is_saved_and_loaded_sets_extend(tmp_path):
    sets = generate(tangled(), method={"a": "mean"})
    sets.save(tmp_path / "sets")
    loaded = Imputations.load(tmp_path / "sets")
    for part in ("plan", "traces", "events"):
        assert_frame_equal(getattr(loaded, part), getattr(sets, part))
    assert_frame_equal(loaded.learner_weights(), sets.learner_weights())
    assert (loaded.methods, loaded.notes()) == (sets.methods, sets.notes())
    more = generate(tangled(), rng=2, method={"a": "mean"})
    assert_frame_equal(loaded.extend(more)[5], more[2])
    for other, message in [(2, "loaded"), (sets, "same seed"), (generate(tangled()), "methods")]:
        with pytest.raises(SettingError, match=message):
            loaded.extend(other)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    sets = generate(simple())
    sets.save(tmp_path / "sets")
    with pytest.raises(DataError, match="type object cannot be saved"):
        generate(simple().assign(o=object()), passthrough="o").save(tmp_path / "sets")
    assert_same_sets(Imputations.load(tmp_path / "sets"), sets)


def test_format_1_opens_whole():
    """The file holds two sets of three cycles, imputed from the frame below."""
    sets = Imputations.load(SAVED)
    index = pd.Index(["ann", "bo", "cy", "di", "ed", "flo"], name="who")
    original = pd.DataFrame(
        {
            "x": [0.5, np.nan, 2.5, 1.0, 4.0, 3.0],
            0: pd.array([1, 2, None, 7, 5, 3], dtype="Int64"),
            "size": pd.Categorical(["S", "L", "M", None, "S", "L"], ["S", "M", "L"], True),
            "day": pd.date_range("2020-01-01", periods=6, tz="Europe/Oslo", unit="s"),
        },
        index,
    )
    loose = {"check_index_type": False, "check_categorical": False}
    assert_frame_equal(sets.original, original, **loose)
    assert list(sets.original["size"].cat.categories) == ["S", "M", "L"]
    assert sets.methods == {"x": "pmm", 0: "pmm", "size": "polr"}
    assert sets.traces.shape == (2 * 3 * 3, 3)
    for i, frame in enumerate(sets):
        assert_frame_equal(frame.mask(original.isna()), original, **loose)
        assert frame.loc["bo", "x"] == sets.traces.loc[(i, 3, "x"), "mean"]


@given(st.data())
def test_damage_is_never_read_as_data(tmp_path_factory, data):
    content = bytearray(SAVED.read_bytes())
    at = data.draw(st.integers(0, len(content) - 1))
    content[at] ^= 0xFF
    path = tmp_path_factory.mktemp("damaged") / "sets"
    path.write_bytes(content[: data.draw(st.sampled_from([at, None]))])
    try:
        sets = Imputations.load(path)
    except DataError as error:
        assert "damaged" in str(error)
    else:  # The byte was one that a zip does not use, such as a date.
        assert_same_sets(sets, Imputations.load(SAVED))


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "sets", "w") as archive:
        manifest = {"format": "supermice.imputations", "version": 3}
        archive.writestr("manifest.json", json.dumps(manifest))
    with pytest.raises(DataError, match=r"version 3.*Upgrade"):
        Imputations.load(tmp_path / "sets")


def test_the_words_of_format_1_become_a_record():
    """Release 0.1.0 made the file for ``y ~ a * b``, with a column of every sort of setting."""
    sets = Imputations.load(SAVED.with_name("format_1_settings.smi"))
    columns = sets.record.columns
    assert sets.methods == {"b": "norm", "u, v": "2l.norm", "s": "mean", "b2": "derived"}
    assert columns["b"].predictors == ("a", "u, v", "h", "s") and columns["b"].compatible
    assert (columns["u, v"].groups, columns["s"].by) == (("g",), ("h",))
    assert "The imputations of u, v were shifted by delta=0.5." in sets.notes()
    assert "may be biased" not in " ".join(MICE("y ~ a * b", OLS, sets).fit().notes)
    assert all(np.allclose(frame["b2"], frame["b"] ** 2) for frame in sets)


def test_format_2_opens_whole():
    sets = Imputations.load(SAVED.with_name("format_2.smi"))
    assert (len(sets), sets.original.shape) == (2, (60, 7))
    assert sets.record.survey == Survey(weights="w", psu="school")
    assert [each.formula for each in sets.record.analyses] == ["y ~ x * z"]
    assert "The imputations of visits were shifted by delta=1" in " ".join(sets.notes())
    assert MICE("y ~ x * z", OLS, sets).fit().dfcom == 5


def test_saving_follows_a_link_and_keeps_the_permissions(tmp_path):
    private, link, sets = tmp_path / "private", tmp_path / "link", generate(simple())
    private.touch(0o600)
    link.symlink_to(private)
    sets.save(link)
    assert link.is_symlink() and private.stat().st_mode & 0o777 == 0o600
    assert_same_sets(Imputations.load(private), sets)


def rewritten(path, change):
    with zipfile.ZipFile(SAVED) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, 1) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == "arrays/0" else old.read(name))
    return path


def test_a_file_that_would_expand_too_far_is_refused(tmp_path):
    with pytest.raises(DataError, match="would expand past the limit"):
        Imputations.load(rewritten(tmp_path / "sets", lambda _: bytes(2**27 + 1)))


def test_an_array_that_lies_about_its_size_is_refused(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (10**11,)}
    np.lib.format.write_array_header_1_0(header, fields)
    with pytest.raises(DataError, match="size is not the one that it states"):
        Imputations.load(rewritten(tmp_path / "sets", lambda _: header.getvalue()))
