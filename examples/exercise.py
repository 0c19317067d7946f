"""Make an exercise for a class: a figure, a LaTeX solution with the figure in it, and a replay."""

from pathlib import Path

import micrograd_bp as mg

model = mg.nn.MLP.from_weights([[[0.5, -0.4], [0.3, 0.8]], [[1.2], [-0.7]]], [[0.1, -0.2], [0.3]])
x, t = [1.0, 0.5], [1.0]

mg.draw_network(model, precision=1).save("question.pdf")
mg.draw_network(model, x, t, precision=3).save("answer.pdf")
mg.replay(mg.nn.squared_error(model(x), t), precision=3).save("steps.html")

document = rf"""\documentclass{{article}}
\usepackage{{amsmath,graphicx}}
\begin{{document}}
\section*{{Exercise}}
Take one step of gradient descent, with $\eta = 0.5$, on the input {x} and the target {t[0]}.

\noindent\includegraphics[width=\linewidth]{{question.pdf}}
\section*{{Solution}}
\includegraphics[width=\linewidth]{{answer.pdf}}
{mg.explain(model, x, t, lr=0.5, precision=3).latex}
\end{{document}}
"""
Path("exercise.tex").write_text(document, encoding="utf-8")
print("wrote exercise.tex, question.pdf, answer.pdf and steps.html")
