"""Exponential smoothing of a logged series, and how well it forecasts."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

from firstsight.detectors.dqn.agent import WINDOW
from firstsight.maths.tails import Floats

AHEAD = 1000
CONFIDENCE = 0.9
FEWEST = 25
"""A shorter series leaves too little to start the seasons from, once a fifth is held back."""
STATISTICS = ("alpha", "beta", "gamma", "MASE", "SMAPE", "MAE", "RMSE")


@dataclass(frozen=True)
class Forecast:
    mean: Floats
    low: Floats
    high: Floats
    statistics: dict[str, float | None]


def forecast(series: Floats) -> Forecast:
    """Additive Holt-Winters. Its errors are those of a second fit, on the last fifth, unseen."""
    cut = len(series) * 4 // 5
    past, future = series[:cut], series[cut:]
    weights, band = _smoothed(series, AHEAD)
    measured = errors(past, future, _smoothed(past, len(future))[1][0])
    return Forecast(
        band[0], band[1], band[2], dict(zip(STATISTICS, weights, strict=False)) | measured
    )


def errors(past: Floats, actual: Floats, predicted: Floats) -> dict[str, float | None]:
    """MASE is relative to repeating the last value, in `past`. SMAPE runs from 0 to 2."""
    miss, size = np.abs(actual - predicted), np.abs(actual) + np.abs(predicted)
    naive = np.abs(np.diff(past)).mean()
    return {
        "MASE": float(miss.mean() / naive) if naive else None,
        "SMAPE": float((2 * miss / np.where(size > 0, size, 1)).mean()),
        "MAE": float(miss.mean()),
        "RMSE": float(np.sqrt(np.square(miss).mean())),
    }


def _smoothed(series: Floats, ahead: int) -> tuple[list[float | None], Any]:
    """Alpha, beta and gamma; and the forecast with its lower and upper bounds."""
    if not np.ptp(series):
        return [None] * 3, np.full((3, ahead), series[0])
    with warnings.catch_warnings(action="ignore"):  # a poor fit shows in the reported errors
        fit = ETSModel(
            pandas.Series(series),
            trend="add",
            seasonal="add",
            seasonal_periods=WINDOW,
            initialization_method="heuristic",
        ).fit(disp=False)
        frame = fit.get_prediction(len(series), len(series) + ahead - 1).summary_frame(
            1 - CONFIDENCE
        )
    weights: list[float | None] = [float(fit.alpha), float(fit.beta), float(fit.gamma)]
    return weights, frame[["mean", "pi_lower", "pi_upper"]].to_numpy().T
