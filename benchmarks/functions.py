"""Workloads written as scalars. `m` is the module that supplies exp, log, sin and so on."""


def rosenbrock(m, x):
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


def rk4_step(p, prey, hunters, dt):
    def slope(u, v):
        return p[0] * u - p[1] * u * v, p[2] * u * v - p[3] * v

    a = slope(prey, hunters)
    b = slope(prey + dt / 2 * a[0], hunters + dt / 2 * a[1])
    c = slope(prey + dt / 2 * b[0], hunters + dt / 2 * b[1])
    d = slope(prey + dt * c[0], hunters + dt * c[1])
    return (
        prey + dt / 6 * (a[0] + 2 * b[0] + 2 * c[0] + d[0]),
        hunters + dt / 6 * (a[1] + 2 * b[1] + 2 * c[1] + d[1]),
    )


def lotka_volterra(m, x, steps=100):
    *p, prey, hunters = (x[i] for i in range(6))
    for _ in range(steps):
        prey, hunters = rk4_step(p, prey, hunters, 5 / steps)
    return (prey - 1) ** 2 + (hunters - 1) ** 2


def waves(m, x):
    return sum(m.log(1 + x[i] * x[i]) * m.sin(x[i] * x[i + 1]) for i in range(len(x) - 1))


def black_scholes(m, spot, strike, years, rate, volatility):
    def normal(d):
        return 0.5 * (1 + m.erf(d * 0.5**0.5))

    spread = volatility * m.sqrt(years)
    d = (m.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    return spot * normal(d) - strike * m.exp(-rate * years) * normal(d - spread)
