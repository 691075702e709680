"""How a hand or four legs shake the body that they carry."""

from dataclasses import dataclass

import numpy as np

from ...geometry import exp_twist

_Six = tuple[float, float, float, float, float, float]


@dataclass(frozen=True)
class Sway:
    """A sine wave for the turn about x, y and z in radians, then for the shift in metres."""

    amplitudes: _Six
    hertz: _Six
    start: float | None = None  # s: it stands until then, and is in full swing a second later
    height: float = 0.0  # m above the body's origin, of the point that it turns about

    def offset(self, seconds: np.ndarray) -> np.ndarray:
        """(..., 4, 4)."""
        times = seconds.reshape(-1, 1)
        waves = np.sin(2 * np.pi * np.array(self.hertz) * times + np.arange(6)) * self.amplitudes
        if self.start is not None:
            waves *= np.sin(np.clip(times - self.start, 0, 1) * np.pi / 2) ** 2
        offsets = exp_twist(waves * (1, 1, 1, 0, 0, 0))
        offsets[:, :3, 3] = waves[:, 3:] + self.height * ((0, 0, 1) - offsets[:, :3, 2])
        return offsets.reshape(*seconds.shape, 4, 4)


def hand_held(start: float | None = None) -> Sway:
    """Swung about hard by a wrist 1.3 m up: the turn peaks at 450 degrees a second."""
    return Sway((0.25, 0.3, 1.0, 0.08, 0.1, 0.05), (1.3, 0.9, 1.2, 0.7, 1.1, 1.8), start, 1.3)


def trot(start: float | None = None) -> Sway:
    """A quadruped's nod, roll and bounce."""
    return Sway((0.03, 0.04, 0.01, 0.003, 0.005, 0.01), (2.2, 4.4, 2.2, 4.4, 2.2, 4.4), start)
