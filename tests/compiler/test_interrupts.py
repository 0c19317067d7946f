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
