"""`Figure`: a Graphviz drawing that shows itself in a notebook and saves itself."""

import os
import threading
from pathlib import Path
from typing import Any

_graphviz_in_use = threading.Lock()  # the C library keeps global state


class Figure:
    """`dot` is a `graphviz.Digraph`; restyle it, and `svg` and `save` follow."""

    def __init__(self, dot: Any) -> None:
        self.dot = dot

    @property
    def svg(self) -> str:
        return self._render("svg").decode()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write SVG, PNG, PDF or DOT, as the extension says."""
        path = Path(path)
        kind = path.suffix.lower()[1:]
        if kind not in ("svg", "png", "pdf", "dot", "gv"):
            raise ValueError(f"cannot save {path.name!r}: use .svg, .png, .pdf or .dot")
        path.write_bytes(self.dot.source.encode() if kind in ("dot", "gv") else self._render(kind))
        return path

    def _render(self, kind: str) -> bytes:
        import pygraphviz

        with _graphviz_in_use:
            graph = pygraphviz.AGraph(string=self.dot.source)
            if kind == "png":
                graph.graph_attr["dpi"] = graph.graph_attr.get("dpi") or 144
            image: bytes = graph.draw(format=kind, prog="dot")
            graph.close()
        return image

    def _repr_svg_(self) -> str:
        return self.svg
