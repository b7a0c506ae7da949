"""Is there a barrier between two seeds once their units are matched? (Ainsworth and others)"""

from typing import Any

import numpy as np
import plotly.graph_objects as go
from scipy.optimize import linear_sum_assignment

import digitlab


def main(**changes: Any) -> go.Figure:
    settings: dict[str, Any] = {"widths": [512], "epochs": 5, "seeds": 2}
    run, other = digitlab.study(**settings | changes).runs
    ((w1, b1), (w2, b2)), ((v1, c1), (v2, c2)) = run.weights(), other.weights()
    matched = linear_sum_assignment(w1.T @ v1 + np.outer(b1, c1) + w2 @ v2.T, maximize=True)[1]
    figure = go.Figure(layout={"xaxis_title": "From seed 0 to seed 1", "yaxis_title": "Test loss"})
    for name, at in {"as trained": np.sort(matched), "matched": matched}.items():
        shares, losses = np.linspace(0, 1, 11), []
        for t in shares:
            hidden = w1 + t * (v1[:, at] - w1), b1 + t * (c1[at] - b1)
            output = w2 + t * (v2[at] - w2), b2 + t * (c2 - b2)
            losses.append(run.with_weights([hidden, output]).evaluate().loss)
        figure.add_scatter(x=shares, y=losses, name=name)
    return figure


if __name__ == "__main__":
    main().write_html("barrier.html")
