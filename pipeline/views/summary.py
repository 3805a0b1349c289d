"""The short summary at the end of a run or a prediction."""

from pipeline.report import PredictionReport, RunReport
from pipeline.views.text import printable


def print_summary(report: RunReport | PredictionReport, location: str) -> None:
    for warning in report["warnings"]:
        print(printable(warning))
    for cluster in report["clusters"]:
        print(printable(f"{cluster['cluster']} {cluster['name'] or ''} {cluster['size']}"))
    print(location)
