"""The commands that show a study: `report` and `export`."""

import os
import sys
from pathlib import Path

from jaxrl_bounds.cli.display import line, message
from jaxrl_bounds.formats.writing import atomic
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.study.reports.export import export_csv
from jaxrl_bounds.study.reports.page import write_report


def check_new(path: Path) -> None:
    """Raise if something has that name."""
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and is never overwritten: choose another name")


def report(folder: Path) -> int:
    """The `report` command."""
    line(str(page := write_report(folder)))
    message(f"Saved the figures and tables for a paper in {page.with_suffix('')}")
    return 0


def export(folder: Path, out: Path | None, final: bool) -> int:
    """The `export` command."""
    if out is None:
        export_csv(folder, sys.stdout, final=final)
        return 0
    check_new(out)
    with atomic(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        export_csv(folder, file, final=final)
    return 0
