"""The table of screens. Packing, panels and the cost model all read it."""

from typing import NamedTuple

import numpy as np

from .cpu import SDOT, SHORT_SUMS, VNNI, X86


class Screen(NamedTuple):
    dtype: type  # of a panel's items
    fast_here: bool  # this CPU has a dot product for it; any CPU gives the right results
    least_width: int  # narrower rows do not repay quantising
    packing_instructions: int  # to pack one value of a register's worth of rows
    key_instructions: int  # to turn a register of dot products into keys
    usual_rechecks: float  # for each neighbour of each row
    levels: int = 0  # the most that a vector's largest magnitude becomes
    unsigned_rows: bool = False  # the dot product wants the rows' items offset by 128
    coarse: bool = False  # ordinary rows can defeat it, so it runs only on a budget
    short_sums: bool = False  # each half of a word is summed in 16 bits, for SPAN words at a time


# By the bits of an item, finest first.
SCREENS = {
    32: Screen(np.float32, True, 1, 8, 2, 0.0),
    16: Screen(np.int16, X86, 16, 14, 5, 0.05, levels=32_000),
    8: Screen(
        np.int8, VNNI or SDOT, 48, 14, 7, 1.1, levels=127, unsigned_rows=not SDOT, coarse=True
    ),
}
if SHORT_SUMS:
    SCREENS[8] = SCREENS[8]._replace(fast_here=True, usual_rechecks=2.0, short_sums=True)


def screens_for(width: int, tilted: bool, *, coarse: bool) -> list[int]:
    """The screens that can pay on this CPU. Expectile loss needs the rows as float32."""
    return [
        bits
        for bits, screen in SCREENS.items()
        if screen.fast_here
        and width >= screen.least_width
        and (coarse or not screen.coarse)
        and (not tilted or screen.dtype is np.float32)
    ]
