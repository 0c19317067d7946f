"""Teach a network to solve y' = -2ty, y(0) = 1, from the equation alone.

The loss holds the network's own derivative, and `backward` goes through that to the weights.
"""

import numpy as np

import micrograd_bp as mg

network = mg.nn.MLP(1, [6, 1], activation="tanh", output="linear", seed=0)


def y(t):
    return 1 + t * network([t])  # right at t = 0, whatever the weights


def residual(t):
    value, slope = mg.value_and_grad(y)(t)
    return slope + 2 * t * value


optimizer = mg.optim.Adam(network.parameters(), lr=0.05)
for _ in range(200):
    optimizer.zero_grad()
    sum(residual(t) ** 2 for t in np.linspace(0, 1.5, 8)).backward()
    optimizer.step()

worst = max(abs(y(t).data - np.exp(-t * t)) for t in np.linspace(0, 1.5, 50))
print(f"largest distance from the true solution, exp(-t^2): {worst:.4f}")
