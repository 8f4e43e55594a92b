"""What each Ascend chip has. The generator plans with this table, and the emulator enforces it.

On a chip, a call with a dtype that it lacks may compile and do nothing. So a dtype is listed only where
Huawei's headers implement it and the API manual lists it. The manual has no Kirin entry, or only a token
one, for Cast, Duplicate, CreateVecIndex, Gather, the shifts and DataCopyPad: there the Kirin rows hold what
the Kirin headers implement and the manual lists for ascend910b.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from rknn_sobel.errors import InputError

BLOCK_BYTES = 32  # every operand in the Unified Buffer starts on such a boundary
REPEAT_BYTES = 256  # what the vector unit takes in one step; Compare works on whole steps only
MAX_BUFFERS = 64
MAX_QUEUE_BUFFERS = 8  # at one position (VECIN, VECOUT): each takes one of the 8 event ids
MAX_COPY_BLOCKS = 4095
MAX_GATHER_BYTES = 65535  # Gather counts its steps in 8 bits

_FLOATS = frozenset({"float16", "float32"})
_ARITHMETIC = _FLOATS | {"int16", "int32"}
_INT16 = frozenset({"int16", "uint16"})
_WIDE_INTEGERS = _INT16 | {"int32", "uint32"}
_WIDE = _WIDE_INTEGERS | _FLOATS
_ALL = _WIDE | {"int8", "uint8"}
_INT64 = frozenset({"int64", "uint64"})
_NONE: frozenset[str] = frozenset()

# "CompareEQ" is Compare with CMPMODE::EQ, "Compares" is also spelt CompareScalar, "DataCopyLocal" is DataCopy
# inside the Unified Buffer, and "Transpose" is NHWC <-> NCHW, as against the 16x16 "TransposeBlock".
_COMMON_CALLS = {
    **dict.fromkeys(["Add", "Sub", "Mul", "Min", "Max", "Adds", "Muls", "Mins", "Maxs"], _ARITHMETIC),
    **dict.fromkeys(["Div", "Abs", "Sqrt", "Exp", "Ln", "Compare", "Compares", "Select"], _FLOATS),
    **dict.fromkeys(["CompareEQ", "ComparesEQ", "Relu"], _FLOATS | {"int32"}),
    **dict.fromkeys(["And", "Or", "Not"], _INT16),
    **dict.fromkeys(["ShiftLeft", "ShiftRight"], _WIDE_INTEGERS),
    **dict.fromkeys(["Duplicate", "Gather"], _WIDE),
    **dict.fromkeys(["WholeReduceSum", "WholeReduceMin", "WholeReduceMax"], _FLOATS),
    "CreateVecIndex": _ARITHMETIC,
    "Transpose": _ALL,
    "TransposeBlock": _INT16 | {"float16"},
    "DataCopy": _ALL | _INT64,
    "DataCopyPad": _ALL,
    "DataCopyLocal": _NONE,
}

_EXACT = frozenset({"NONE"})
_ROUNDING = frozenset({"RINT", "FLOOR", "CEIL", "ROUND", "TRUNC"})
_COMMON_CASTS = {
    ("uint8", "float16"): _EXACT,
    ("int8", "float16"): _EXACT,
    ("int16", "float16"): _ROUNDING | _EXACT,
    ("int16", "float32"): _EXACT,
    ("int32", "int16"): _EXACT,
    ("int32", "float32"): _ROUNDING | _EXACT,
    ("float16", "uint8"): _ROUNDING | _EXACT,
    ("float16", "int8"): _ROUNDING | _EXACT,
    ("float16", "int16"): _ROUNDING,
    ("float16", "int32"): _ROUNDING,
    ("float16", "float32"): _EXACT,
    ("float32", "int16"): _ROUNDING,
    ("float32", "int32"): _ROUNDING,
    ("float32", "float16"): _ROUNDING | _EXACT | {"ODD"},
    ("float32", "float32"): _ROUNDING,
}


@dataclass(frozen=True, eq=False)
class Chip:
    """One chip. Dtypes have NumPy's names, and rounding modes those of ``RoundMode`` without ``CAST_``."""

    soc: str
    arch: int  # __NPU_ARCH__
    cores: int  # of a typical part; host code asks the platform
    ub_bytes: int
    calls: Mapping[str, frozenset[str]]
    casts: Mapping[tuple[str, str], frozenset[str]]  # (source, destination): rounding modes
    select_scratch_bytes: int = 0  # what Select overwrites at the end of the Unified Buffer
    system_workspace_bytes: int = 2 << 20
    cast_to_half_saturates: bool = True  # overflow gives +-65504 and NaN gives 0, unlike NumPy
    allows_empty_calls: bool = False  # whether a count of 0 is promised to do nothing
    short_gather_indices: bool = True  # for 8- and 16-bit elements, an offset reaches 65,536 of them
    syncs_cores: bool = False  # with SyncAll. The manual denies it to ascend310b, and a Kirin has one core
    runs_harmonyos: bool = False

    @property
    def usable_ub_bytes(self) -> int:
        """What a kernel may allocate, whichever calls it makes."""
        return self.ub_bytes - self.select_scratch_bytes

    def cast_modes(self, source: object, destination: object) -> frozenset[str]:
        """The rounding modes of one ``Cast``; none if the chip lacks that conversion."""
        return self.casts.get((str(source), str(destination)), _NONE)


def _kirin(soc: str, arch: int, transposes: frozenset[str]) -> Chip:
    return Chip(
        soc,
        arch,
        cores=1,
        ub_bytes=118 << 10,
        calls={**_COMMON_CALLS, "Select": _ALL, "Transpose": transposes},
        casts={**_COMMON_CASTS, ("float16", "int16"): frozenset({"RINT"})},
        runs_harmonyos=True,
    )


CHIPS = {
    chip.soc: chip
    for chip in [
        _kirin("kirinx90", 3003, transposes=_ALL),
        # The manual lists Transpose for this chip, but its header does not compile.
        _kirin("kirin9030", 3113, transposes=_NONE),
        Chip(
            "ascend310b",
            3002,
            cores=1,
            ub_bytes=248 << 10,
            calls={
                **_COMMON_CALLS,
                "Abs": _FLOATS | {"int16"},
                "CompareEQ": _FLOATS,
                "Compares": _WIDE,
                "ComparesEQ": _WIDE,
                "Gather": _ALL,
                "Transpose": _NONE,
            },
            casts=_COMMON_CASTS,
        ),
        Chip(
            "ascend910b",
            2201,
            cores=40,
            ub_bytes=192 << 10,
            calls={**_COMMON_CALLS, "DataCopyPad": _ALL | _INT64, "DataCopyLocal": _ALL | _INT64},
            casts=_COMMON_CASTS,
            select_scratch_bytes=8 << 10,
            system_workspace_bytes=16 << 20,
            cast_to_half_saturates=False,
            allows_empty_calls=True,
            short_gather_indices=False,
            syncs_cores=True,
        ),
    ]
}
DEFAULT_SOC = "kirinx90"


# The compiler's --soc_version also names the part: Ascend910B3, Ascend910B2C, Ascend910B4-1.
_PART = re.compile(r"(ascend[39]10b)([1-4]c?(-1)?)?|(kirin\w+)")


def chip_named(soc: str) -> Chip:
    """The chip that ``soc`` names, or one of whose parts it names, in upper or lower case."""
    found = _PART.fullmatch(soc.strip().lower())
    if not found or (found[1] or found[0]) not in CHIPS:
        raise InputError(
            f"unknown chip {soc!r}. Choose one of {', '.join(CHIPS)}, or a part such as Ascend910B3."
        )
    return CHIPS[found[1] or found[0]]


def soc_version(soc: str) -> str:
    """The name that CANN's converter wants: of the chip's first part, unless ``soc`` names another."""
    name = soc.strip().lower()
    name += "1" * (name == chip_named(soc).soc and name.startswith("ascend"))
    return re.sub(r"^([A-Z]+?)(X?\d)", lambda found: found[1].title() + found[2], name.upper())
