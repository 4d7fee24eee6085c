"""Turns the light matcher's and the transformer's logits into one calibrated logit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from machop_pipeline.matchers.linear import fit_linear
from machop_pipeline.matchers.validation import deal_folds, log_loss_gain

UNSURE = 2.5  # light logits nearer than this to the cut-off are rescored
_FOLDS = 10
_PENALTY = 2.0


@dataclass(frozen=True)
class Fusion:
    light: float
    transformer: float
    bias: float

    def logits(self, light: NDArray, transformer: NDArray) -> NDArray:
        return self.light * light + self.transformer * transformer + self.bias


def unsure(light: NDArray, threshold: float, band: float = UNSURE) -> NDArray[np.bool_]:
    return from_cut_off(light, threshold) < band


def from_cut_off(light: NDArray, threshold: float) -> NDArray:
    return np.abs(light - np.log((threshold + 1e-6) / (1 - threshold + 1e-6)))


def calibrate(transformer: NDArray, is_match: NDArray) -> Fusion:
    """For a transformer that scores alone."""
    slope, bias = _regress([transformer], is_match, start=transformer)
    return Fusion(0.0, max(1 + slope, 0.1), bias)


def fuse(light: NDArray, transformer: NDArray, is_match: NDArray) -> Fusion:
    """Adds to the light logit only what the transformer knows beyond it.

    Labels are seldom a fair sample of the candidates. The shift that they would give the light
    logit alone is that bias, so it is taken out again.
    """
    both = _regress([light, transformer], is_match, start=light)
    alone = _regress([light], is_match, start=light)
    if both[1] <= 0:
        return Fusion(1.0, 0.0, 0.0)
    return Fusion(1 + both[0] - alone[0], both[1], both[2] - alone[1])


def held_out_fused(light: NDArray, transformer: NDArray, is_match: NDArray) -> NDArray:
    """Each pair's logit from a fusion that was fitted without it."""
    folds = deal_folds(is_match, light, _FOLDS)
    fused = light.copy()
    for held in (folds == fold for fold in range(_FOLDS)):
        fusion = fuse(light[~held], transformer[~held], is_match[~held])
        fused[held] = fusion.logits(light[held], transformer[held])
    return fused


def is_better(logits: NDArray, rival: NDArray, is_match: NDArray) -> bool:
    """Whether the log loss is lower than the rival's by more than one standard error.

    Log loss tells two matchers apart on far fewer pairs than F1 does.
    """
    gain, error = log_loss_gain(logits, rival, is_match)
    return gain > error + 1e-6


def _regress(columns: list[NDArray], is_match: NDArray, start: NDArray) -> list[float]:
    """The weight of each column, then the bias."""
    named = {str(number): column for number, column in enumerate(columns)}
    weights = np.ones(len(start))
    fitted = fit_linear(
        named, list(named), is_match, weights, start, penalty=_PENALTY, bias_penalty=0.5
    )
    return [*fitted.weights.tolist(), float(fitted.bias - fitted.means @ fitted.weights)]
