"""What the CPU that Numba compiles for can do, and the tile shape that follows from it."""

import platform
from typing import NamedTuple

from numba.core.registry import cpu_target

# Numba's own view, which honours NUMBA_CPU_NAME and NUMBA_CPU_FEATURES; llvmlite's does not.
IDENTITY: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()
FEATURES = frozenset(name[1:] for name in IDENTITY[2].split(",") if name.startswith("+"))

X86 = platform.machine().lower() in ("x86_64", "amd64")
ARM = platform.machine().lower() in ("aarch64", "arm64")


class Cpu(NamedTuple):
    name: str
    present: bool
    lanes: int  # float32 values in a register
    tile: int  # rows, and
    step: int  # centres, whose sums a screen keeps in registers
    vnni: bool = False  # has dot products of 8-bit integers


_AVX512 = {"avx512f", "avx512bw", "avx512vl"} <= FEATURES
CPUS = (
    Cpu("AVX-512", _AVX512, lanes=16, tile=32, step=8, vnni="avx512vnni" in FEATURES),
    Cpu("AVX2", "avx2" in FEATURES, lanes=8, tile=16, step=4, vnni="avxvnni" in FEATURES),
    Cpu("SSE2", X86, lanes=4, tile=8, step=4),
    Cpu("NEON", ARM, lanes=4, tile=16, step=4),
    Cpu("portable", True, lanes=4, tile=16, step=4),
)
CPU = next(cpu for cpu in CPUS if cpu.present)
LANES, TILE, STEP, VNNI = CPU.lanes, CPU.tile, CPU.step, CPU.vnni
# Arm's dot product of bytes. LLVM may list no features for Apple's CPUs, which all have it.
SDOT = ARM and ("dotprod" in FEATURES or IDENTITY[1].startswith("apple-m"))
# Without VNNI, AVX2 multiplies bytes only into 16-bit sums.
SHORT_SUMS = CPU.name == "AVX2" and not VNNI
CONVERTS_HALVES = ARM or "f16c" in FEATURES
