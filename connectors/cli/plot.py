"""The error curves of a run, as a picture."""

import io
from collections.abc import Sequence
from pathlib import Path

from streamlin.archive import write_atomically
from streamlin.connectors.cli.terminal import printable

from streamlin.metrics import Report

SUFFIXES = (".png", ".svg", ".pdf")


def draw_curves(reports: Sequence[Report], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter, StrMethodFormatter

    first = reports[0]
    measure = "Mean absolute error" if first.regression else "Error"
    baseline = "baseline: mean" if first.regression else "baseline: most frequent"
    picture = Figure(figsize=(11, 4.2), layout="constrained")
    panels = picture.subplots(1, 2, sharey=True)
    for panel, running in zip(panels, (True, False), strict=True):
        for report in reports:
            curve = report.history(running=running)
            panel.plot(curve.events, curve.model, linewidth=2 if report is first else 1.2)
        curve = first.history(running=running)
        panel.plot(curve.events, curve.baseline, color="0.35", linestyle="--", linewidth=1)
        panel.plot(curve.events, curve.previous, color="0.65", linestyle=":", linewidth=1)
        panel.set_title(f"{measure} {'so far' if running else 'in each stretch'}", loc="left")
        panel.set_xlabel("Events scored")
        panel.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        panel.grid(color="0.92")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylim(bottom=0)
    if not first.regression:
        panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    names = [printable(report.name, 40).replace("$", r"\$") for report in reports]
    names += [baseline, "baseline: previous label"]
    picture.legend(panels[0].lines, names, loc="outside lower center", ncols=5, frameon=False)
    drawn = io.BytesIO()
    picture.savefig(drawn, format=path.suffix[1:].lower(), dpi=120)
    write_atomically(path, drawn.getvalue())
