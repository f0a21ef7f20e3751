"""One self-contained HTML page about a benchmark or a fitted model."""

from skconn._utils.extras import needs_extra

with needs_extra("plot"):
    from skconn.report.page import write_report

__all__ = ["write_report"]
