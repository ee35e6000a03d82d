"""A fit as one self-contained HTML page."""

from stickbreak.results.report.page import write_report

__all__ = ["write_report"]
