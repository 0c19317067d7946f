"""Redraw the pictures of the manual by running the code on its pages."""

import os
import re
import shutil
import tempfile
from pathlib import Path

docs = Path(__file__).resolve().parent
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    for page in (docs.parent / "README.md", docs / "gallery.md"):
        text, names = page.read_text(encoding="utf-8"), {}
        for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            exec(block, names)
        for name in re.findall(r"img/([\w.]+)\)", text):
            if Path(name).exists():
                shutil.copy(name, docs / "img")
    os.chdir(docs)
