"""A character-level language model: embeddings, a tanh layer and a softmax, compiled.

It learns to spell the names of Python's built-in functions and exceptions.
"""

import builtins

import numpy as np

import micrograd_bp as mg

CONTEXT = 3
words = [name.lower() for name in dir(builtins) if name.isalpha()]
letters = sorted(set("".join(words)) | {"."})
one_hot = dict(zip(letters, np.eye(len(letters))))


def encode(text):
    """Compiled code cannot index by a number that changes, so a letter is a one-hot vector."""
    return np.concatenate([one_hot[letter] for letter in text[-CONTEXT:]])


class Speller(mg.nn.Module):
    def __init__(self):
        self.embedding = mg.nn.Layer(len(letters), 8, "linear", seed=0)
        self.head = mg.nn.MLP(8 * CONTEXT, [48, len(letters)], "tanh", "softmax", seed=1)

    def forward(self, x):
        places = [x[i : i + len(letters)] for i in range(0, len(x), len(letters))]
        return self.head([number for place in places for number in self.embedding(place)])


padded = ["." * CONTEXT + word + "." for word in words]
pairs = [(word[:i], word[i]) for word in padded for i in range(CONTEXT, len(word))]
X, T = [encode(text) for text, _ in pairs], [letters.index(letter) for _, letter in pairs]

model = Speller()
optimizer = mg.optim.Adam(model.parameters(), lr=0.01)
history = mg.fit(model, X, T, "cross_entropy", optimizer, epochs=60, batch_size=64, seed=0)
print(f"loss {history.loss[-1]:.2f} a letter; guessing would give {np.log(len(letters)):.2f}")

rng = np.random.default_rng(0)
for _ in range(5):
    text = "." * CONTEXT
    while len(text) == CONTEXT or text[-1] != ".":
        text += rng.choice(letters, p=model.predict([encode(text)])[0])
    print(text.strip("."))
