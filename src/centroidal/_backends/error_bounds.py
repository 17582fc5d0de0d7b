"""Constants of the float32 error bound that every screen rests on (docs/exactness.md).

Sizes are squared lengths in the screen's coordinates, where a typical centre's is near 1.
"""

FLOOR = 2.0**-90  # covers every underflow
TAME_ROW = 2.0**116  # a longer row is wild: it is measured against every centre
TAME_CENTER = 2.0**120  # a longer centre is wild: FAR stands in for its score
FAR = 2.0**117  # less than the squared distance from any tame row to any wild centre
MAX_SCALE_EXPONENT = 400  # keeps the definition's own underflow and overflow out of the bound


def rounding_slack(width: int) -> float:
    """Bounds all rounding in a float32 score, as a share of the two squared lengths."""
    return (3 * width + 40) * 2.0**-24
