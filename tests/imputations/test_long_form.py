"""The long form, and transformed sets."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from supermice import Imputations, MICEData, example_data
from supermice.exceptions import DataError
from supermice.imputations.store import cell_codes
from tests.columns.dtypes import EXAMPLES
from tests.engine.frames import simple
from tests.imputations.helpers import assert_same_sets, generate
from tests.reference import cases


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


def test_rows_that_are_numbered_anew_keep_their_own_gaps():
    def select(frame):
        return frame.sort_values("x").iloc[10:].reset_index(drop=True)

    assert_frame_equal(generate(simple()).transform(select).original, select(simple()))


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.sort_values(["school", "z"]).reset_index(drop=True),
        lambda f: f.sort_values(["school", "z"]).reset_index(drop=True).iloc[5:],
        lambda f: f[["school", "z", "b"]].sort_values(["school", "z"], ignore_index=True),
        lambda f: f.sort_values(["school", "z"], ignore_index=True).eval("z = 2 * z"),
        lambda f: f.drop(columns="z").iloc[::-1].reset_index(drop=True),
        lambda f: f.assign(id=np.arange(len(f))[::-1]).set_index("id"),
        lambda f: f.merge(
            pd.DataFrame({"school": [2, 0, 1, 1], "size": [1, 2, 3, 4]}), how="right"
        ),
        lambda f: f - f.mean(),
    ],
)
def test_gaps_follow_their_rows_though_the_sets_agree_in_them(change, rng):
    frame = pd.DataFrame({"school": np.arange(60) // 20, "z": rng.normal(size=60)})
    frame["b"] = np.where(rng.random(60) < 0.6, np.nan, rng.integers(2, size=60))
    found = generate(frame).transform(change).original
    assert_frame_equal(found.isna(), change(frame).isna())


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.loc[pd.Series(np.arange(60) % 6 > 0), ["k", "b"]],
        lambda f: f.drop(index=[3, 5]).assign(b=lambda own: own["b"] - own["b"].mean())[["k", "b"]],
        lambda f: f.join(pd.Series(1, range(5, 50), name="one"), how="inner")[["k", "b"]],
        lambda f: f.set_index("k")[["b"]].reset_index(drop=True).rename(columns=str.upper),
        lambda f: f.sort_index(ignore_index=True).eval("c = b * k")[["k", "c"]],
        lambda f: pd.DataFrame({"c": f["b"].to_numpy()}),
    ],
)
def test_gaps_outlast_a_choice_of_labels_and_new_names(change, rng):
    frame = pd.DataFrame({"k": np.arange(60) % 3, "z": rng.normal(size=60)})
    frame["b"] = np.where(rng.random(60) < 0.4, np.nan, rng.integers(2, size=60))
    found = generate(frame).transform(change).original
    assert_frame_equal(found.isna(), change(frame).isna())


@pytest.mark.parametrize("share", [0.1, 0.7])
def test_new_numbers_do_not_put_gaps_in_observed_cells(share, rng):
    def change(frame):
        return frame.sort_values("z", ignore_index=True)[["b"]]

    frame = pd.DataFrame({"z": rng.normal(size=60)})
    frame["b"] = np.where(rng.random(60) < share, np.nan, rng.integers(2, size=60))
    found = generate(frame).transform(change).original
    assert found["b"][change(frame)["b"].notna()].notna().all()


def test_a_column_that_a_sort_leaves_alone_does_not_vouch_for_the_others():
    def change(frame):
        rows = frame[["school", "x", "y"]].sort_values(["school", "x"], ignore_index=True)
        return rows.rename(columns={"x": "a", "y": "b"})

    frame = simple().assign(school=np.arange(100) // 25)
    assert_frame_equal(generate(frame, method="norm").transform(change).original, change(frame))


def test_rows_that_imputed_cells_put_in_order_lack_all_that_differs():
    sets = generate(simple()).transform(lambda f: f.sort_values("y", ignore_index=True))
    assert sets.original["x"].isna()[sets[0]["x"] != sets[1]["x"]].all()


def test_a_centered_column_lacks_only_its_own_gaps():
    centered = generate(simple()).transform(
        lambda rows: rows.assign(y=rows["y"] - rows["y"].mean())
    )
    assert centered.original["y"].isna().equals(simple()["y"].isna())
    assert_frame_equal(
        Imputations.from_long(centered.to_long(include_original=True))[1], centered[1]
    )


def test_sets_are_taken_with_their_records_by_any_numbers():
    sets = MICEData(example_data()[["y", "x", "z"]], rng=1).generate(3)
    for numbers in [-1], [2, 2]:
        assert sets.take(numbers).learner_weights().equals(sets.take([2]).learner_weights())


def test_sets_in_another_order_of_visits_are_joined_with_their_traces():
    frame = example_data()[["y", "x", "z"]]
    frame.loc[::7, "z"] = None
    one, other = (
        MICEData(frame, method="pmm", order=order, rng=seed).generate(2, 4)
        for seed, order in enumerate([["x", "z"], ["z", "x"]])
    )
    traces = one.extend(other)[:3].traces
    assert traces.loc[2].sort_index().equals(other.traces.loc[0].sort_index())


def test_a_centered_column_keeps_its_imputed_cells():
    sets = MICEData(example_data(), method="pmm", rng=1).generate(2)
    centered = sets.transform(lambda frame: frame.assign(x=frame["x"] - frame["x"].mean()))
    assert centered.imputed("x").index.equals(sets.imputed("x").index)


@pytest.mark.parametrize(
    "wrap", [lambda v: [v], lambda v: {"a": [v]}, lambda v: {v}, lambda v: np.array([1 + v / 1e10])]
)
def test_compound_cells_are_compared_by_their_contents(wrap, rng):
    x, y = rng.normal(size=(2, 40))
    frame = pd.DataFrame({"x": np.where(y > 0.5, np.nan, x), "y": y, "kept": [*map(wrap, y)]})
    sets = MICEData(frame, method="norm", passthrough=["kept"], rng=1).generate(2)
    sets = sets.transform(lambda own: own.assign(made=[*map(wrap, own["x"])]))
    again = Imputations.from_long(sets.to_long(True))
    assert set(again.methods) == {"x", "made"}
    assert again.original["made"].isna().tolist() == (y > 0.5).tolist()
    np.testing.assert_equal(again[1]["made"].tolist(), [*map(wrap, sets[1]["x"])])


def test_array_cells_are_equal_by_their_shapes_and_numbers():
    cells = [[0, 1], [-0.0, 1.0], [[0, 1]], [2**60], [2**60 + 1]]
    assert list(cell_codes(pd.Series(list(map(np.array, cells))))) == [0, 0, 1, 2, 3]


def test_sets_with_no_id_whose_named_index_is_in_another_order_are_refused():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4]}, pd.Index(list("aabb"), name="school"))
    long = pd.concat([frame.assign(m=1), frame.iloc[[2, 3, 0, 1]].assign(m=2)])
    with pytest.raises(DataError, match="index level 'school'"):
        Imputations.from_long(long, imputation="m")
