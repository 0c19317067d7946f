"""Timing several sides in turns, and printing the result as a Markdown table."""

import gc
import statistics
import time
import tracemalloc


def once(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def race(sides, rounds=7, seconds=0.1, rest=0.0, least=1):
    """Median seconds a call for each side. `rest` lets the last side's threads fall asleep."""
    repeats = {}
    for name, function in sides.items():
        function()
        repeats[name] = max(least, int(seconds / max(once(function), 1e-6)))
    times = {name: [] for name in sides}
    for _ in range(rounds):
        for name, function in sides.items():
            gc.collect()
            time.sleep(rest)
            start = time.perf_counter()
            for _ in range(repeats[name]):
                function()
            times[name].append((time.perf_counter() - start) / repeats[name])
    return {name: statistics.median(each) for name, each in times.items()}


def peak_memory(function):
    """What Python and NumPy allocate during a call, at most. LLVM's own memory is not seen."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.1f} MB"


def duration(seconds):
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def report(workload, times, *more, per=1):
    """A row with our time, the peers' and the ratio to the fastest peer, which it returns."""
    peers = sorted((time, name) for name, time in times.items() if name != "ours")
    listed = ", ".join(f"{name} {duration(time / per)}" for time, name in peers)
    ratio = peers[0][0] / times["ours"]
    row(workload, duration(times["ours"] / per), listed, f"{ratio:.1f}×", *more)
    return ratio
