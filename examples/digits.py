"""Recognise the 8x8 handwritten digits that scikit-learn ships, and save the model."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import micrograd_bp as mg

X, digit = load_digits(return_X_y=True)
X, X_test, digit, digit_test = train_test_split(X, digit, stratify=digit, random_state=0)

model = mg.nn.MLP(64, [32, 10], output="softmax", seed=0)
history = mg.fit(model, X, digit, mg.nn.cross_entropy, epochs=40, batch_size=32, seed=0)
mg.nn.save(model, "digits.safetensors")

accuracy = (mg.nn.load("digits.safetensors").predict(X_test).argmax(axis=1) == digit_test).mean()
print(f"{history}\naccuracy on {len(X_test)} held-out digits: {accuracy:.1%}")
