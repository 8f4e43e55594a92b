"""Keeping a process small while another does the work."""

import ctypes
import gc


def give_back() -> None:
    """Return freed memory to the system. glibc keeps it otherwise: several times a model's weights."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
