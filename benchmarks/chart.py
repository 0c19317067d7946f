"""Draw the ratios that docs/performance.md lists."""

import re
from pathlib import Path

from matplotlib.figure import Figure

docs = Path(__file__).resolve().parent.parent / "docs"
rows = []  # (name, ratio); a heading has no ratio
for section in (docs / "performance.md").read_text(encoding="utf-8").split("\n## ")[1:]:
    found = re.findall(r"^\| ([^|]+) \|[^|]+\|[^|]+\| ([\d.]+)× \|", section, re.MULTILINE)
    if found:
        rows += [(section.partition("\n")[0], None), *((n, float(r)) for n, r in found)]

axes = Figure(figsize=(10, 0.22 * len(rows) + 1), layout="constrained").subplots()
axes.set_yticks(range(len(rows)), [name.replace("`", "") for name, _ in rows], fontsize=9)
for y, ((_, ratio), label) in enumerate(zip(rows, axes.get_yticklabels())):
    if ratio is None:
        label.set_fontweight("bold")
    else:
        axes.barh(y, ratio - 1, left=1, color="#0072B2" if ratio >= 1 else "#D55E00")
        axes.annotate(f"{ratio}×", (max(ratio, 1), y), (3, -3), textcoords="offset points", size=8)
axes.axvline(1, color="black", linewidth=0.8)
axes.axvline(2, color="grey", linewidth=0.8, linestyle="--")
axes.set(xscale="log", ylim=(len(rows), -1), xlabel="times as fast as the fastest peer")
ticks = [0.25, 0.5, 1, 2, 4, 8, 16, 32]
axes.set_xticks(ticks, map(str, ticks))
axes.set_xlim(0.25, 60)
axes.tick_params(which="both", length=0)
axes.spines[["top", "right", "left"]].set_visible(False)
axes.figure.savefig(docs / "img/performance.png", dpi=110)
