"""Long form, transformation and saved files."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from supermice import Imputations, MICEData
from supermice.exceptions import DataError, SettingError
from tests.columns.dtypes import EXAMPLES
from tests.engine.frames import simple, tangled
from tests.reference import cases

SAVED = Path(__file__).with_name("format_1.smi")


def generate(frame, rng=1, **settings):
    return MICEData(frame, rng=rng, **{"method": "pmm", **settings}).generate(3, 2)


def assert_same_sets(first, second):
    assert_frame_equal(first.original, second.original, check_exact=True)
    for a, b in zip(first, second, strict=True):
        assert_frame_equal(a, b, check_exact=True)


@cases.each_case("describe")
def test_rs_long_form_goes_in_and_comes_out(case):
    long = cases.long(case["data"])
    sets = Imputations.from_long(long)
    assert len(sets) == long[".imp"].max()
    assert_frame_equal(sets.original, cases.incomplete(case["data"]), check_dtype=False)
    assert_frame_equal(sets.to_long(include_original=True), long, check_dtype=False)
    assert_same_sets(Imputations.from_long(long.sample(frac=1, random_state=0)), sets)


@pytest.mark.parametrize("index", [None, [f"r{i}" for i in range(60)], [5] * 60])
def test_the_long_form_keeps_index_and_dtypes(index):
    frame = pd.DataFrame({n: EXAMPLES[n] for n in ("Int64", "category", "object_text", "date")})
    sets = generate(frame if index is None else frame.set_axis(index))
    assert_same_sets(Imputations.from_long(sets.to_long(include_original=True)), sets)
    assert_frame_equal(Imputations.from_long(sets.to_long())[2], sets[2])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda long: long.drop(columns=".id"), "'.id'"),
        (lambda long: long.drop(index=150), "Set 1 does not have each"),
        (lambda long: long[long[".imp"] == 0], "number the sets"),
        (lambda long: long.assign(x=long["x"].mask(long.index == 200, 9)), "observed cell.*'x'"),
    ],
)
def test_a_broken_long_form_is_refused(damage, message):
    with pytest.raises(DataError, match=message):
        Imputations.from_long(damage(generate(simple()).to_long(include_original=True)))


def test_columns_derived_afterwards():
    sets = generate(simple())

    def derive(frame):
        return frame.assign(ratio=frame["y"] / frame["x"], high=frame["y"] > 0)

    for after in (sets.transform(derive), Imputations.from_long(derive(sets.to_long(True)))):
        for before, frame in zip(sets, after, strict=True):
            assert_frame_equal(frame, derive(before))
        assert after.original["ratio"].isna().sum() == 20
        assert set(after.methods) == {"y", "ratio", "high"}
    assert len(sets.transform(lambda d: d[d["x"] > 0])[0]) == (simple()["x"] > 0).sum()
    with pytest.raises(DataError, match="other rows"):
        sets.transform(lambda d: d[d["y"] > 0])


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
