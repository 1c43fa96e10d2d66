"""Alcohol pharmacokinetics and breathalyser error for simulated participants.

Gastric emptying is slower for a larger dose, and elimination saturates (Michaelis-Menten). The constants are
a least-squares fit to the mean curves of eight fasted people at four doses (Wilkinson et al. 1977).
"""

import math
from typing import NamedTuple

import numpy as np

from telemetry.laps.lap import Floats

SLOWING_L_PER_G = 4.56
HALF_SATURATION_G_PER_L = 0.051
CURVE_DURATION_MIN = 16 * 60

BREATH_RATIO_SD = 0.04  # between people
SAMPLE_SD_G_PER_L = 0.02
MAX_ERROR_G_PER_L = 0.1
DETECTION_LIMIT_G_PER_L = 0.02


class Metabolism(NamedTuple):
    volume_l: float = 44.6  # of blood that would hold the body's alcohol
    emptying_per_h: float = 13.0
    capacity_g_per_l_h: float = 0.184


def compute_bac_curve(metabolism: Metabolism, doses_g: dict[int, float]) -> Floats:
    """Return the BAC in g/l at each minute. `doses_g` maps a minute to grams of ethanol."""
    curve, stomach_g_per_l, blood_g_per_l, emptied_fraction = [], 0.0, 0.0, 0.0
    for minute in range(max(doses_g, default=0) + CURVE_DURATION_MIN):
        curve.append(blood_g_per_l)
        if minute in doses_g:
            stomach_g_per_l += doses_g[minute] / metabolism.volume_l
            rate_per_h = metabolism.emptying_per_h / (1 + SLOWING_L_PER_G * stomach_g_per_l)
            emptied_fraction = 1 - math.exp(-rate_per_h / 60)
        blood_g_per_l += stomach_g_per_l * emptied_fraction
        stomach_g_per_l *= 1 - emptied_fraction
        saturation = blood_g_per_l / (HALF_SATURATION_G_PER_L + blood_g_per_l)
        blood_g_per_l -= metabolism.capacity_g_per_l_h / 60 * saturation
    return np.array(curve)


def simulate_breath_sample(bac_g_per_l: float, breath_bias: float, rng: np.random.Generator) -> float:
    """Return one reading. `breath_bias` is the fraction by which this person's breath overstates BAC."""
    if bac_g_per_l < DETECTION_LIMIT_G_PER_L:
        return 0.0
    error = breath_bias * bac_g_per_l + SAMPLE_SD_G_PER_L * rng.standard_normal()
    return max(round(bac_g_per_l + min(max(error, -MAX_ERROR_G_PER_L), MAX_ERROR_G_PER_L), 2), 0.0)
