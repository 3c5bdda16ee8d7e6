"""A GRU forecasts simulated power demand, with a band around it: python examples/gru_forecaster.py"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import sprat
from sprat import nn

PAST, AHEAD = 72, 12  # hours
QUANTILES = np.array([0.1, 0.5, 0.9])


def forecaster():
    return nn.Sequential(nn.GRU(2, 32), nn.Dense(32, AHEAD * 3), nn.Reshape((AHEAD, 3)))


def pinball(forecast, demand):
    error = demand[..., None] - forecast
    return np.maximum(QUANTILES * error, (QUANTILES - 1) * error)


def simulated(hours, rng):
    """Demand follows the time of day and the weather, and is less certain by day."""
    daylight = np.sin(2 * np.pi * np.arange(hours) / 24)
    weather = np.convolve(rng.normal(size=hours), np.hanning(96) / 6, "same")
    demand = daylight + 0.5 * weather + (0.2 + 0.1 * daylight) * rng.normal(size=hours)
    windows = sliding_window_view(np.stack([demand, weather], -1), PAST + AHEAD, axis=0).swapaxes(1, 2)
    return windows[:, :PAST], windows[:, PAST:, 0]


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    train, (past, future) = simulated(10_000, rng), simulated(2_000, rng)
    model = forecaster()
    sprat.Trainer(model, sprat.Adam(sprat.Cosine(1e-2)), pinball).fit(train, epochs=8, batch_size=64)

    low, middle, high = np.moveaxis(model.predict(past), -1, 0)
    print(f"Mean error: {np.abs(middle - future).mean():.3f}")
    print(f"That of the day before as a forecast: {np.abs(past[:, -24:-12, 0] - future).mean():.3f}")
    print(f"Within the 80% band: {np.mean((low < future) & (future < high)):.1%}")
