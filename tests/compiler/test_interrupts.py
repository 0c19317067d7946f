import subprocess
import sys

SCRIPT = """
import gc, signal, time
import micrograd_bp as mg

def work(n):
    if n % 2:
        model = mg.nn.MLP(2, [3 + n, 1], seed=0)
        return mg.fit(model, [[0, 1], [1, 0]], [0, 1], epochs=2).loss[0] < 1
    return mg.jit(mg.grad(lambda x: sum(mg.sin(k * x) for k in range(40 + n))))(0.0) > 0

signal.signal(signal.SIGALRM, signal.default_int_handler)
interrupted, seconds = 0, 0.1  # the first rounds also interrupt the loading of LLVM
for n in range(120):
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds * (n * 0.618 % 1) + 1e-5)
            work(n)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        interrupted += 1
    assert gc.isenabled() and type((mg.Value(1) * 2).data) is float
    if n % 10 == 9:
        gc.collect()
        work(n)
        start = time.perf_counter()
        assert work(n + 120) and work(n + 1)
        seconds = (time.perf_counter() - start) / 2
print(interrupted)
signal.setitimer(signal.ITIMER_REAL, seconds / 2)
try:
    while True:  # and leave while the compiler is at work
        work(n := n + 2)
except KeyboardInterrupt:
    pass
"""


def test_ctrl_c_at_any_moment_of_compiling_is_survived():
    child = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=300
    )
    assert child.returncode == 0, child.stderr
    assert int(child.stdout) >= 20


ENDLESS = """
import signal, threading
import numpy as np
import micrograd_bp as mg

def spin(x):
    return mg.while_loop(lambda s: s > 0, lambda s: s + mg.sin(s) ** 2, x)

def late(x):
    return mg.scan(lambda s, _: (s + spin(-s), None), x, length=10**14)[0]

signal.signal(signal.SIGALRM, signal.default_int_handler)
last_row_only = np.append(-np.ones(200_000), 1)
for f, ends, endless in [
    (mg.jit(spin), -1.0, 1.0),
    (mg.vmap(spin), -np.ones(3), np.ones(200_000)),
    (mg.vmap(spin), -np.ones(3), last_row_only),
    (mg.jit(lambda x: mg.cond(x > 0, late, lambda x: x, x)), -1.0, 1.0),
]:
    f(ends)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        f(endless)
    except KeyboardInterrupt:
        print(np.all(f(ends) == -1))

def stuck(x):
    return np.sum(mg.while_loop(lambda s: np.sum(s) > 0, lambda s: s * x, x))

for x in (1.0, np.ones(20)):
    try:
        mg.jit(mg.grad(stuck))(x)
    except MemoryError as error:
        print("1 GiB" in str(error), "condition" in str(error))

def long(x):
    return mg.scan(lambda s, _: (s * x[0] + x[1], None), x[2], length=3 * 10**6)[0] + np.sum(x * x)

threading.stack_size(256 * 1024)
slope = mg.jit(mg.grad(long))
slope(np.ones(10**6))
thread = threading.Thread(target=lambda: print(slope(np.ones(10**6))[1:3] == [3 * 10**6 + 2, 3]))
thread.start()
thread.join()
"""


def test_endless_loops_answer_ctrl_c_or_fill_their_tape_and_long_ones_need_no_stack():
    child = subprocess.run(
        [sys.executable, "-c", ENDLESS], capture_output=True, text=True, timeout=300
    )
    assert child.returncode == 0, child.stderr
    assert child.stdout.count("True") == 10, child.stdout
