"""Columns of every dtype that people load, each with some values missing."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa


def examples(n=60, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.Series(rng.normal(size=n))
    k = pd.Series(rng.integers(0, 40, n))
    text = pd.Series(rng.choice(["red", "green", "blue"], n), dtype=object)
    flag = x > 0
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(k * 9, unit="D")
    clock = day + pd.to_timedelta(k * 61, unit="s")
    money = pd.Series([Decimal(f"{v:.2f}") for v in x])
    complete = {
        "float64": x,
        "float32": x.astype("float32"),
        "Float64": x.astype("Float64"),
        "Int64": k.astype("Int64"),
        "UInt8": k.astype("UInt8"),
        "zero_one": flag.astype(float),
        "object_numbers": x.astype(object),
        "object_integers": k.astype(object),
        "object_zero_one": flag.astype(int).astype(object),
        "decimal": money,
        "boolean": flag.astype("boolean"),
        "object_bool": flag.astype(object),
        "object_text": text,
        "string": text.astype("string"),
        "inferred_text": pd.Series(list(text)),
        "category": text.astype(pd.CategoricalDtype(["never", "red", "green", "blue"])),
        "ordered": text.astype(pd.CategoricalDtype(["red", "never", "green", "blue"], True)),
        "intervals": pd.cut(x, 3),
        "number_category": (k % 3).astype("category"),
        "date": day,
        "clock": clock,
        "zoned": day.dt.tz_localize("Europe/Amsterdam"),
        "date_objects": day.dt.date,
        "datetime_objects": clock.astype(object),
        "datetime64_objects": pd.Series(list(clock.to_numpy()), dtype=object),
        "duration": clock - day,
        "duration_objects": (clock - day).astype(object),
        "timedelta64_objects": pd.Series(list((clock - day).to_numpy()), dtype=object),
        "month": day.dt.to_period("M"),
        "arrow_double": x.astype("double[pyarrow]"),
        "arrow_int": k.astype("int32[pyarrow]"),
        "arrow_bool": flag.astype("bool[pyarrow]"),
        "arrow_text": text.astype(pd.ArrowDtype(pa.string())),
        "arrow_dictionary": pd.Series(
            pd.arrays.ArrowExtensionArray(pa.array(list(text)).dictionary_encode())
        ),
        "arrow_ordered": pd.Series(
            pd.arrays.ArrowExtensionArray(
                pa.array(pd.Categorical(text, ["red", "green", "blue"], ordered=True))
            )
        ),
        "arrow_decimal": money.astype(pd.ArrowDtype(pa.decimal128(8, 2))),
        "arrow_date": day.dt.date.astype(pd.ArrowDtype(pa.date32())),
        "arrow_clock": clock.astype(pd.ArrowDtype(pa.timestamp("s"))),
        "arrow_duration": (clock - day).astype(pd.ArrowDtype(pa.duration("s"))),
    }
    kept = np.flatnonzero(np.arange(n) % 6)
    return {name: s.iloc[kept].reindex(range(n)).rename(name) for name, s in complete.items()}


EXAMPLES = examples()
