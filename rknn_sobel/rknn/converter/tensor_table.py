"""Repairing a fault in the files that converter 2.5.0 writes.

An .rknn file's graph is a FlatBuffer, in which each tensor is a table and a *vtable* says where its fields
lie. Now and then the converter gives a tensor the vtable of an earlier tensor that has other fields: mostly,
only one of the two has a place in memory. The runtime then either fails with "Verify ModelBuffer failed", or
puts the tensor on top of another and gives wrong values. The simulator shows neither.
"""

from __future__ import annotations

import struct
from pathlib import Path

from rknn_sobel.errors import BuildError

FAULTY_VERSION = "2.5.0"

_SIZE_AT, _GRAPH_AT = 16, 64
_SUBGRAPHS, _TENSORS = 2, 0
# A tensor's fields: its place in memory, and the vector that is written right behind its table.
_PLACE, _LAST_VECTOR = 13, 17
_BYTE_FIELDS = 3  # the first ones. They share a word, and one that is 0 is left out
_ALIGNMENT = 64


def repair(path: Path) -> int:
    """Give each such tensor a vtable of its own, in place. Gives their number."""
    data = bytearray(path.read_bytes())
    try:
        tables = _tensors(data)
        damaged = [table for table in tables if _is_damaged(data, table)]
    except (struct.error, IndexError):
        return 0  # laid out in a way that has not been seen
    for table in damaged:
        known = [_vtable(data, each) for each in (table, *tables)]
        alike = (vtable for vtable in known if _later_fields(vtable) == _later_fields(known[0]))
        forms = (form for vtable in alike for form in (vtable, _place_toggled(vtable)))
        if (words := next((form for form in forms if _fits(data, table, form)), None)) is None:
            raise BuildError(
                "Rockchip's converter wrote a damaged tensor into the model. Use another version of it, or "
                "change the model's shapes."
            )
        (size,) = struct.unpack_from("<Q", data, _SIZE_AT)
        end = _GRAPH_AT + size
        data[end:end] = struct.pack(f"<{len(words)}H", *words).ljust(_ALIGNMENT, b"\0")
        struct.pack_into("<Q", data, _SIZE_AT, size + _ALIGNMENT)
        struct.pack_into("<i", data, table, table - end)
    if damaged:
        path.write_bytes(data)
    return len(damaged)


def _tensors(data: bytearray) -> list[int]:
    if not data.startswith(b"RKNN") or data[_GRAPH_AT + 4 : _GRAPH_AT + 8] != b"RKNN":
        return []
    subgraphs = _items(data, _field(data, _follow(data, _GRAPH_AT), _SUBGRAPHS))
    return [table for subgraph in subgraphs for table in _items(data, _field(data, subgraph, _TENSORS))]


def _is_damaged(data: bytearray, table: int) -> bool:
    """Only one that has an earlier table's vtable can be."""
    is_shared = struct.unpack_from("<i", data, table)[0] < 0
    return is_shared and not _fits(data, table, _vtable(data, table))


def _fits(data: bytearray, table: int, vtable: list[int]) -> bool:
    """Whether the vtable tells where the table ends, and which of its one-byte fields are there."""
    _, table_size, *places = vtable
    small = set(places[:_BYTE_FIELDS]) - {0}
    written = {at for at in range(4, 8) if data[table + at]} if small else small
    return small == written and _follow(data, table + places[_LAST_VECTOR]) == table + table_size


def _later_fields(vtable: list[int]) -> list[bool]:
    """Which of those behind the place are there. A table's bytes cannot tell that."""
    return list(map(bool, vtable[2:][_PLACE + 1 :]))


def _place_toggled(vtable: list[int]) -> list[int]:
    own_size, table_size, *places = vtable
    step, own = (-4, 0) if places[_PLACE] else (4, max(places[:_PLACE]) + 4)
    later = [place + step * bool(place) for place in places[_PLACE + 1 :]]
    return [own_size, table_size + step, *places[:_PLACE], own, *later]


def _vtable(data: bytearray, table: int) -> list[int]:
    """Its own size, the table's size, and where each field lies in the table."""
    start = table - struct.unpack_from("<i", data, table)[0]
    return list(struct.unpack_from(f"<{struct.unpack_from('<H', data, start)[0] // 2}H", data, start))


def _follow(data: bytearray, position: int) -> int:
    return position + struct.unpack_from("<I", data, position)[0]


def _field(data: bytearray, table: int, number: int) -> int:
    return _follow(data, table + _vtable(data, table)[2 + number])


def _items(data: bytearray, vector: int) -> list[int]:
    (count,) = struct.unpack_from("<I", data, vector)
    return [_follow(data, vector + 4 + 4 * at) for at in range(count)]
