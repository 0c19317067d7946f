"""The workloads of `loops.py` as a person would write them, with no autodiff in mind."""

import math

import numpy as np


def slope(x, u, v):
    return x[0] * u - x[1] * u * v, x[2] * u * v - x[3] * v


def lotka_volterra(x, steps):
    prey, hunters, dt = x[4], x[5], 5 / steps
    for _ in range(steps):
        a = slope(x, prey, hunters)
        b = slope(x, prey + dt / 2 * a[0], hunters + dt / 2 * a[1])
        c = slope(x, prey + dt / 2 * b[0], hunters + dt / 2 * b[1])
        d = slope(x, prey + dt * c[0], hunters + dt * c[1])
        prey += dt / 6 * (a[0] + 2 * b[0] + 2 * c[0] + d[0])
        hunters += dt / 6 * (a[1] + 2 * b[1] + 2 * c[1] + d[1])
    return (prey - 1) ** 2 + (hunters - 1) ** 2


def adaptive(x, end=50.0, tolerance=1e-8):
    t, h, u, v = 0.0, 0.01, x[4], x[5]
    while t < end:
        h = min(h, end - t)
        a = slope(x, u, v)
        b = slope(x, u + h / 2 * a[0], v + h / 2 * a[1])
        c = slope(x, u + 0.75 * h * b[0], v + 0.75 * h * b[1])
        new_u = u + h * (2 / 9 * a[0] + 1 / 3 * b[0] + 4 / 9 * c[0])
        new_v = v + h * (2 / 9 * a[1] + 1 / 3 * b[1] + 4 / 9 * c[1])
        d = slope(x, new_u, new_v)
        gaps = [-5 / 72 * a[k] + b[k] / 12 + c[k] / 9 - d[k] / 8 for k in range(2)]
        error = h * math.sqrt(gaps[0] ** 2 + gaps[1] ** 2) / tolerance
        if error <= 1:
            t, u, v = t + h, new_u, new_v
        h *= min(5.0, max(0.2, 0.9 * error ** (-1 / 3)))
    return (u - 1) ** 2 + (v - 1) ** 2


def kalman(p, ys):
    decay, drift, noise = math.tanh(p[0]), math.exp(p[1]), math.exp(p[2])
    mean, variance, total = 0.0, 1.0, 0.0
    for y in ys:
        mean, variance = decay * mean, decay * decay * variance + drift
        if math.isnan(y):
            continue
        spread, gap = variance + noise, y - mean
        gain = variance / spread
        total += 0.5 * (math.log(spread) + gap * gap / spread)
        mean, variance = mean + gain * gap, (1 - gain) * variance
    return total


def normal(d):
    return 0.5 * (1 + math.erf(d * 0.5**0.5))


def implied_volatility(spot, strike, years, rate, price):
    guess = 0.3
    while True:
        spread = guess * math.sqrt(years)
        d = (math.log(spot / strike) + (rate + 0.5 * guess**2) * years) / spread
        gap = spot * normal(d) - strike * math.exp(-rate * years) * normal(d - spread) - price
        guess -= gap / (spot * math.sqrt(years / (2 * math.pi)) * math.exp(-0.5 * d * d))
        if abs(gap) <= 1e-10:
            return guess


def grouped(theta, group, y):
    total = 0.1 * np.sum(theta**2)
    for k, observed in zip(group, y):
        total += (observed - theta[k]) ** 2
    return total


def logistic(w, X, y):
    total = 0.0
    for net, label in zip(X @ w, y):
        total += math.log1p(math.exp(net)) - label * net
    return total / len(y)


def asian_option(p, draws):
    spot, rate, volatility, strike = p
    days, payoffs = draws.shape[1], 0.0
    for path in draws:
        price, total = spot, 0.0
        for draw in path:
            price *= math.exp((rate - volatility**2 / 2) / days + volatility * days**-0.5 * draw)
            total += price
        payoffs += max(total / days - strike, 0.0)
    return math.exp(-rate) * payoffs / len(draws)
