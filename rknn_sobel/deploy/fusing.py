"""Deploying with the CPU islands fused, or without if anything is wrong with that."""

from __future__ import annotations

import dataclasses

import numpy as np

from rknn_sobel.deploy import findings
from rknn_sobel.deploy.attempt import Adjustments
from rknn_sobel.deploy.driver import Driver, Outcome, make_plans
from rknn_sobel.deploy.source import Calibration
from rknn_sobel.errors import Error
from rknn_sobel.model import Plan


def run(
    driver: Driver, plans: list[Plan], sample: list[np.ndarray] | None, calibration: Calibration | None
) -> Outcome:
    """``driver`` and ``plans`` are those without fusion.

    The costs that choose an island are of a native, compiled plugin in a float16 model of one size.
    """
    chosen, fault = driver.chosen, ""
    if chosen.allow_native and not chosen.backends and calibration is None and len(plans) == 1:
        try:
            if (outcome := _fused(driver, sample)) and not (fault := _fault_of(outcome)):
                return outcome
        except Error as error:
            fault = str(error)
    if fault:
        driver.say("Starting again without fusion")
        driver.notes.append(f"no CPU nodes are fused for speed, since that failed: {fault}")
    return driver.run(plans, sample, calibration)


def _fused(driver: Driver, sample: list[np.ndarray] | None) -> Outcome | None:
    """None if no island pays."""
    chosen = dataclasses.replace(driver.chosen, fuse=True)
    plans = make_plans(driver.models, chosen, Adjustments())
    if not plans[0].fused:
        return None
    (folder := driver.folder / "fused").mkdir()
    fusing = Driver(driver.models, chosen, driver.runtime, driver.toolkit, folder, driver.say)
    return fusing.run(plans, sample, None)


def _fault_of(outcome: Outcome) -> str:
    faults = [concern.text for concern in findings.concerns(outcome) if concern.refuses]
    fused = [plugin for plugin in outcome.plugins if plugin.op.name in outcome.attempt.plan.fused]
    faults += [f"{plugin.op.name} does not compile." for plugin in fused if plugin.backend != "cpu"]
    return next(iter(faults), "")
