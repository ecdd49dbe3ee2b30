"""Load the figures that R computed, and the data they were computed on.

The cases come from this folder and from the folder that ``SUPERMICE_REFERENCE`` names, if it is
set. Where both have a case of one name, the second is used. README.rst describes the files.
"""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

FOLDERS = [Path(__file__).parent]
if os.environ.get("SUPERMICE_REFERENCE"):
    FOLDERS.append(Path(os.environ["SUPERMICE_REFERENCE"]))


def _read_json(path):
    def numbers(record):
        return {k: float(v) if v in ("Inf", "-Inf", "NaN") else v for k, v in record.items()}

    return json.loads(path.read_text(), object_hook=numbers)


def cases(file, section=None):
    """List the cases of "pool", "imputation", "describe", or of a section of "tests".

    Each is a dict with a "name", and with a "data" if it uses a data set.
    """
    found = {}
    for folder in FOLDERS:
        content = _read_json(folder / f"{file}.json")
        if file == "describe":
            content = [{"name": name, "data": name, **case} for name, case in content.items()]
        found.update({case["name"]: case for case in (content[section] if section else content)})
    return list(found.values())


def each_case(file, section=None):
    """Run a test once for each case, which it takes as ``case``."""
    return pytest.mark.parametrize("case", cases(file, section), ids=lambda case: case["name"])


def _read_csv(kind, name):
    folder = [folder for folder in FOLDERS if (folder / kind / f"{name}.csv").exists()][-1]
    dtypes = {
        column: "float" if dtype == "float" else pd.CategoricalDtype(**dtype)
        for column, dtype in _read_json(folder / "data" / "dtypes.json")[name].items()
    }
    # Python's own parser gives back exactly the number that R wrote.
    exact = {c: lambda text: float(text or "nan") for c in dtypes if dtypes[c] == "float"}
    categories = {column: dtypes[column] for column in dtypes.keys() - exact}
    return pd.read_csv(folder / kind / f"{name}.csv", dtype=categories, converters=exact)


def incomplete(name):
    """Read a data set with its missing cells."""
    return _read_csv("data", name)


def long(name):
    """Read R's imputations, stacked, with ``.imp`` (0 for the incomplete data) and ``.id``."""
    return _read_csv("long", name)


def completed(name):
    """List R's completed frames."""
    return [
        frame.drop(columns=[".imp", ".id"]).reset_index(drop=True)
        for number, frame in long(name).groupby(".imp")
        if number > 0
    ]
