"""The MNIST network of Michael Nielsen's "Neural Networks and Deep Learning": 784-30-10.

Give it the folder with MNIST's four IDX files, gzipped or not.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np

import micrograd_bp as mg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder


def read(name):
    path = next((path for path in sorted(folder.glob(f"{name}*")) if path.is_file()), None)
    if path is None:
        parser.error(f"there is no {name} file in {folder}")
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    shape = np.frombuffer(data, ">i4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape[0], -1)


X, digit = read("train-images")[:50_000] / 255, read("train-labels")[:50_000, 0]
X_test, digit_test = read("t10k-images") / 255, read("t10k-labels")[:, 0]

model = mg.nn.MLP(X.shape[1], [30, 10], seed=0)
optimizer = mg.optim.SGD(model.parameters(), lr=3.0)
mg.fit(model, X, digit, optimizer=optimizer, epochs=30, batch_size=10, seed=0)
accuracy = (model.predict(X_test).argmax(axis=1) == digit_test).mean()
print(f"accuracy on {len(X_test):,} test images: {accuracy:.1%}")
