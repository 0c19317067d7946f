"""Sweep a parameter over a Dask cluster. A compiled function pickles, and compiles on arrival.

Needs dask[distributed]. For several machines, give `Client` their scheduler's address.
"""

import numpy as np
from dask.distributed import Client, LocalCluster

import micrograd_bp as mg


def distance(angle, drag):
    """How far a ball has flown after two seconds, by Euler steps."""
    x, vx, vy = 0.0, 20 * mg.cos(angle), 20 * mg.sin(angle)
    for _ in range(40):
        slowing = 1 - 0.05 * drag * np.hypot(vx, vy)
        x, vx, vy = x + 0.05 * vx, vx * slowing, vy * slowing - 0.05 * 9.81
    return x


sensitivity = mg.vmap(mg.grad(distance, argnums=1), in_axes=(0, None))
angles, drags = np.linspace(0.1, 1.4, 10_000), [0.0, 0.01, 0.02, 0.04]

if __name__ == "__main__":
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        results = client.gather([client.submit(sensitivity, angles, drag) for drag in drags])
    for drag, slopes in zip(drags, results):
        print(f"drag {drag:.2f}: d(distance)/d(drag) from {slopes.min():.0f} to {slopes.max():.0f}")
