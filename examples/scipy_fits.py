"""Give SciPy exact, compiled derivatives, on two real data sets that scikit-learn ships."""

import numpy as np
from scipy.optimize import least_squares, minimize
from sklearn.datasets import load_breast_cancer, load_iris

import micrograd_bp as mg

# Logistic regression by Newton's method, on five features of the Wisconsin breast cancer data
features, is_benign = load_breast_cancer(return_X_y=True)
features = (features[:, :5] - features[:, :5].mean(axis=0)) / features[:, :5].std(axis=0)


def log_loss(p):
    net = features @ p[:-1] + p[-1]
    return np.sum(mg.softplus(net) - is_benign * net) + 0.5 * p[:-1] @ p[:-1]


logistic = minimize(
    mg.jit(mg.value_and_grad(log_loss)),
    np.zeros(6),
    jac=True,
    hess=mg.jit(mg.hessian(log_loss)),
    method="trust-exact",
)
accuracy = np.mean((features @ logistic.x[:-1] + logistic.x[-1] > 0) == is_benign)
print(f"logistic regression: {logistic.nit} steps, {accuracy:.1%} of the rows right")

# A power law from petal length to petal width, in Fisher's iris data
length, width = load_iris().data[:, 2:].T


def residuals(p):
    return p[0] * length ** p[1] - width


power_law = least_squares(mg.jit(residuals), [1.0, 1.0], jac=mg.jit(mg.jacobian(residuals)))
print("width = {:.3f} * length^{:.3f}".format(*power_law.x))
