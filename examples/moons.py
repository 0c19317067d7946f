"""The kind of classifier that micrograd's demo trains, moved over and compiled.

It has a hinge loss and a penalty on the weights. Needs scikit-learn and matplotlib.
"""

from sklearn.datasets import make_moons

import micrograd_bp as mg

X, label = make_moons(200, noise=0.1, random_state=0)
side = 2 * label - 1

model = mg.nn.MLP(2, [16, 16, 1], activation="relu", seed=0)
weights = model.parameters()


def loss(outputs, targets):
    return (1 - targets[0] * outputs[0]).relu() + 1e-4 * sum(w * w for w in weights)


mg.fit(model, X, side, loss, mg.optim.SGD(weights, lr=0.3), epochs=500)
accuracy = ((model.predict(X)[:, 0] > 0) == label).mean()
print(f"{accuracy:.0%} right; wrote", mg.plot_boundary(model, X, side).save("moons.png"))
