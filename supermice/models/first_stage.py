"""The block ``[endogenous ~ instruments]`` of a formula."""

from collections.abc import Sequence

from supermice.exceptions import SettingError
from supermice.formula import split


def split_first_stage(terms: Sequence[str]) -> dict[str, str]:
    """Give the spec's formulas from the summands of a right side. One of them may be the block."""
    blocks = [term[1:].rpartition("]") for term in terms if term.startswith("[")]
    exogenous = " + ".join(term for term in terms if not term.startswith("[")) or "1"
    if not blocks:
        return {"predictors": exogenous}
    block, _, removed = blocks[0]
    if len(blocks) > 1 or len(split(block, "~")) != 2:
        raise SettingError('Write the instruments in one block, as in "y ~ 1 + x + [w ~ z]".')
    endogenous, instruments = split(block, "~")
    return {
        "predictors": f"{exogenous}{removed} + {endogenous}",
        "exogenous": exogenous + removed,
        "endogenous": f"0 + {endogenous}",
        "instruments": f"0 + {instruments}",
    }
