"""What the CPU that Numba compiles for can do, and the tile shape that follows from it."""

import platform

from numba.core.registry import cpu_target

# Numba's own view, which honours NUMBA_CPU_NAME and NUMBA_CPU_FEATURES; llvmlite's does not.
IDENTITY: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()
FEATURES = frozenset(name[1:] for name in IDENTITY[2].split(",") if name.startswith("+"))

X86 = platform.machine().lower() in ("x86_64", "amd64")
ARM = platform.machine().lower() in ("aarch64", "arm64")

# LANES float32 values fill a register. A screen step keeps TILE rows x STEP centres in registers.
if {"avx512f", "avx512bw", "avx512vl"} <= FEATURES:
    INSTRUCTIONS, LANES, TILE, STEP = "AVX-512", 16, 32, 8
    VNNI = "avx512vnni" in FEATURES
elif "avx2" in FEATURES:
    INSTRUCTIONS, LANES, TILE, STEP = "AVX2", 8, 16, 4
    VNNI = "avxvnni" in FEATURES
elif X86:
    INSTRUCTIONS, LANES, TILE, STEP = "SSE2", 4, 8, 4
    VNNI = False
else:
    INSTRUCTIONS, LANES, TILE, STEP = "NEON" if ARM else "portable", 4, 16, 4
    VNNI = False

CONVERTS_HALVES = ARM or "f16c" in FEATURES
