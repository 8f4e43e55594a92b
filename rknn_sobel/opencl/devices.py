"""Finding OpenCL devices. They are numbered and chosen as the stand-in runtime does it."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Any

from rknn_sobel.errors import InputError, ToolMissingError
from rknn_sobel.opencl.program import DeviceType
from rknn_sobel.support.forks import claim_opencl

if TYPE_CHECKING:
    import pyopencl as cl

DEVICE_VARIABLE = "RKNN_SOBEL_DEVICE"


def list_devices() -> list[cl.Device]:
    """Every platform's devices; there is at least one."""
    try:
        import pyopencl as cl
    except ImportError as error:
        raise ToolMissingError(f"pyopencl cannot be imported ({error}). Run: pip install pyopencl") from None
    claim_opencl()
    devices: list[cl.Device] = []
    with contextlib.suppress(cl.Error):  # having no platform is an error, and so is having no device
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                devices += platform.get_devices()
    if not devices:
        raise ToolMissingError(
            "there is no OpenCL device. Install your GPU's driver, or: apt install pocl-opencl-icd"
        )
    return devices


def choose_device(wanted: Any = None) -> cl.Device:
    """``wanted`` is a device's number, part of its name, or a ``pyopencl.Device``.

    With None it is ``RKNN_SOBEL_DEVICE``, or else the first GPU, or else the first device.
    """
    devices = list_devices()
    import pyopencl as cl

    if isinstance(wanted, cl.Device):
        return wanted
    text = ("" if wanted is None else str(wanted)) or os.environ.get(DEVICE_VARIABLE)
    if not text:
        return next((device for device in devices if device.type & cl.device_type.GPU), devices[0])
    for number, device in enumerate(devices):
        if int(text) == number if text.isdecimal() else text.lower() in device.name.lower():
            return device
    known = "; ".join(f"{number}: {describe(device)}" for number, device in enumerate(devices))
    raise InputError(f"no OpenCL device matches {text!r}. Give a number, or part of a name, from: {known}.")


def type_of(device: cl.Device) -> DeviceType:
    import pyopencl as cl

    return "cpu" if device.type & (cl.device_type.CPU | cl.device_type.GPU) == cl.device_type.CPU else "gpu"


def describe(device: cl.Device) -> str:
    return f"{device.name.strip()} ({type_of(device).upper()}, {device.platform.name.strip()})"
