"""A simulated plant: four pumps with faults that come and go, and one lasting change."""

import numpy as np

from redpso.sensors.files import Column, Table

PUMPS = ("pump-1", "pump-2", "pump-3", "pump-4")
ROWS = 24_000
DRIFT_ROW = ROWS // 2
DRIFT = "the pumps are sped up"
EPISODE_ROWS = 40  # A pump's mean time in one state, in its own rows.

# Per sensor: its healthy value and its noise.
SENSORS = {
    "vibration_mm_s": (2.0, 0.25),
    "bearing_temp_c": (55.0, 2.0),
    "current_a": (12.0, 0.4),
    "flow_m3_h": (40.0, 1.5),
    "pressure_bar": (4.0, 0.12),
}
# Per state: how common it is, and how far it moves each sensor, in units of the noise.
STATES = {
    "healthy": (0.55, (0, 0, 0, 0, 0)),
    "bearing": (0.15, (3.5, 3, 1, 0, 0)),
    "cavitation": (0.15, (3, 0, -1, -2.5, -3)),
    "clogged": (0.15, (0, 1, -2, -3.5, 3)),
}
FASTER = (3.5, 3, 2.5, 2, 2)  # A healthy pump now shakes and heats as a worn bearing did.


def simulate(seed: int) -> Table:
    rng = np.random.default_rng(seed)
    shares, shifts = zip(*STATES.values(), strict=True)
    episodes = rng.binomial(1, 1 / EPISODE_ROWS, (ROWS // len(PUMPS), len(PUMPS))).cumsum(axis=0)
    drawn = rng.choice(len(STATES), (episodes.max() + 1, len(PUMPS)), p=shares)
    states = np.take_along_axis(drawn, episodes, axis=0).ravel()
    offsets = np.array(shifts)[states] + rng.normal(size=(ROWS, len(SENSORS)))
    offsets[DRIFT_ROW:] += FASTER
    features = [
        Column(name, (usual + noise * offsets[:, at]).round(3))
        for at, (name, (usual, noise)) in enumerate(SENSORS.items())
    ]
    labels = Column("state", states.astype(np.float64), list(STATES))
    pumps = Column("pump", np.arange(ROWS, dtype=np.float64) % len(PUMPS), PUMPS)
    return Table(features, labels, pumps, times=None, notes=[])
