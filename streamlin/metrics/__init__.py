"""Progressive metrics: every prediction is scored before its label is learned."""

from streamlin.metrics.report import Curve, Report
from streamlin.metrics.scoreboard import Scoreboard

__all__ = ["Curve", "Report", "Scoreboard"]
