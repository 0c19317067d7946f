"""Whole models, compiled as a statistician writes them, against results found another way."""

import numpy as np
from scipy import integrate, linalg, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import micrograd_bp as mg
from helpers import close

rng = np.random.default_rng(0)


def differences(f, x):
    return [(f(x + h) - f(x - h)) / 2e-5 for h in 1e-5 * np.eye(len(x))]


def test_a_gaussian_process_against_scikit_learn():
    def log_likelihood(theta, X, y):
        height, length, noise = np.exp(theta)
        distances = np.sum((X[:, None] - X) ** 2, axis=-1)
        K = height * np.exp(-0.5 * distances / length**2)
        K[np.diag_indices_from(K)] += noise
        L = np.linalg.cholesky(K)
        alpha = np.linalg.solve(L.T, np.linalg.solve(L, y))
        return -0.5 * y @ alpha - np.log(np.diag(L)).sum() - 30 * np.log(2 * np.pi)

    X, y, theta = rng.normal(size=(60, 2)), rng.normal(size=60), np.array([0.3, -0.2, -1])
    kernel = ConstantKernel() * RBF() + WhiteKernel()
    theirs = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(X, y)
    ours = mg.jit(mg.value_and_grad(log_likelihood))(theta, X, y)
    close(np.hstack(ours), np.hstack(theirs.log_marginal_likelihood(theta, True)), 1e-9)


def test_a_kalman_filter_against_the_joint_normal():
    A, H = np.array([[1.0, 1], [0, 0.9]]), np.array([[1.0, 0]])

    def by_filter(p, ys):
        Q, R = np.diag(np.exp(p[:2])), np.exp(p[2:]).reshape(1, 1)
        x, P, total = np.zeros(2), np.eye(2), 0
        for y in ys:
            x, P = A @ x, A @ P @ A.T + Q
            S = H @ P @ H.T + R
            total += stats.multivariate_normal.logpdf(y, H @ x, S)
            K = P @ H.T @ np.linalg.inv(S)
            x, P = x + K @ (y - H @ x), P - K @ H @ P
        return total

    def jointly(p):
        effects = [H @ np.linalg.matrix_power(A, k) for k in range(len(ys) + 1)]
        B = np.block([[effects[t - k] * (k <= t) for k in range(121)] for t in range(1, 121)])
        shocks = np.diag([1, 1, *np.tile(np.exp(p[:2]), 120)])
        return stats.multivariate_normal.logpdf(
            ys, cov=B @ shocks @ B.T + np.exp(p[2]) * np.eye(120)
        )

    p, ys = np.array([-1.0, -2, 0.3]), rng.normal(size=120).cumsum()
    close(
        np.hstack(mg.jit(mg.value_and_grad(by_filter))(p, ys)),
        [jointly(p), *differences(jointly, p)],
        1e-5,
    )


def test_a_dosing_model_against_an_ode_solver():
    times, doses = np.linspace(0.5, 47.5, 20), {0: 100, 12: 50, 24: 50}
    seen = 2 + np.sin(times)

    def rates(p):
        return np.array([[-p["ka"], 0], [p["ka"], -p["CL"] / p["V"]]])

    def misfit(p, levels):
        return -np.sum(stats.lognorm.logpdf(seen, p["sigma"], scale=levels / p["V"]))

    def by_matrices(p):
        levels = np.zeros(len(times))
        for start, amount in doses.items():
            after = times > start
            steps = linalg.expm((times[after] - start)[:, None, None] * rates(p))
            levels[after] += amount * steps[:, 1, 0]
        return misfit(p, levels)

    def by_solver(numbers):
        p = dict(zip(start, numbers))
        unit = integrate.solve_ivp(
            lambda _, y: rates(p) @ y,
            (0, 48),
            [1, 0],
            "DOP853",
            dense_output=True,
            rtol=1e-12,
            atol=1e-14,
        ).sol
        levels = sum(amount * unit(np.maximum(times - t, 0))[1] for t, amount in doses.items())
        return misfit(p, levels)

    start = {"ka": 1.1, "CL": 2.0, "V": 30.0, "sigma": 0.4}
    value, slopes = mg.jit(mg.value_and_grad(by_matrices))(start)
    numbers = np.array(list(start.values()))
    close([value, *slopes.values()], [by_solver(numbers), *differences(by_solver, numbers)], 1e-5)
