"""How much work each effort puts into the warm-up. The figures come from `benchmarks fits`."""

from typing import Literal, NamedTuple

EffortName = Literal["quick", "normal", "thorough"]


class Effort(NamedTuple):
    stages: tuple[int, ...]  # rows for each centre, in each sample in turn
    relocating: int  # so many of the first stages move useless centres,
    relocations: int  # in at most so many rounds,
    pause: int  # each followed by so many iterations
    least_drop: float  # a stage ends once an iteration lowers the error by less than this share
    rivals: int  # starts that an expectile fit of few clusters chooses among
    ends_exactly: bool = True  # with an iteration that searches all centres, not groups of them
    breaths: int = 0  # tries at a better local optimum


EFFORTS = {
    "quick": Effort(
        (64, 384),
        relocating=1,
        relocations=2,
        pause=1,
        least_drop=0.02,
        rivals=4,
        ends_exactly=False,
    ),
    "normal": Effort(
        (128, 512, 2048, 8192), relocating=2, relocations=2, pause=2, least_drop=7e-4, rivals=16
    ),
    "thorough": Effort(
        (128, 512, 2048, 8192, 32_768),
        relocating=3,
        relocations=3,
        pause=2,
        least_drop=2e-5,
        rivals=32,
        breaths=10,
    ),
}
