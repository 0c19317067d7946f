"""Train a sigmoid network on Fisher's iris data, check its gradients and draw one sample.

Needs scikit-learn, for the data.
"""

from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

import micrograd_bp as mg

X, species = load_iris(return_X_y=True)
X, X_test, species, species_test = train_test_split(
    X, species, test_size=0.3, stratify=species, random_state=0
)

model = mg.nn.MLP(4, [3, 3], seed=0)
history = mg.fit(model, X, species, epochs=200)
accuracy = (model.predict(X_test).argmax(axis=1) == species_test).mean()
print(f"{history}\naccuracy on {len(X_test)} held-out flowers: {accuracy:.1%}")

report = mg.compare(model, X, species)
print(report)

loss = mg.nn.squared_error(model(X[0]), [species[0] == k for k in range(3)])
loss.label = "E"
loss.backward()
print("wrote", mg.draw(loss, precision=3).save("iris.svg"))
