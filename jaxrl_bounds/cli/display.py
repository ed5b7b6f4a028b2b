"""Tables on standard output and messages on standard error. Users' text is never read as markup."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table as Grid
from rich.text import Text

from jaxrl_bounds.study.reports.blocks import Block, Table, show
from jaxrl_bounds.study.wording import printable

_LOG_SECONDS = 15


def message(text: str) -> None:
    """Tell the user something that is not data."""
    print(printable(text, keep="\n"), file=sys.stderr)


@contextlib.contextmanager
def progress_bar(runs: float) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal's standard error, and the function that advances it."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("compiling", total=runs)

        def advance(finished: int) -> None:
            bar.update(task, description="simulating" if finished else None, advance=finished)

        yield advance


@contextlib.contextmanager
def status_line(first: str) -> Iterator[Callable[[str], None]]:
    """A line on a terminal's standard error, and the function that rewrites it. A log gets a line now and then."""
    console, logged = Console(stderr=True), time.monotonic()
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(first, total=None)

        def update(text: str) -> None:
            nonlocal logged
            bar.update(task, description=text)
            if not console.is_terminal and time.monotonic() > logged + _LOG_SECONDS:
                message(text)
                logged = time.monotonic()

        yield update


def line(text: str = "") -> None:
    """Print one line of a result."""
    print(printable(text))


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table. Cells are folded to fit a terminal, never cut."""
    cells, grid = Table("", "", headings, list(rows)), Grid(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, (heading, numeric) in enumerate(zip(headings, cells.numeric, strict=True)):
        least = max(len(show(row[index])) for row in cells.rows) if numeric else None  # a number is never folded
        grid.add_column(Text(show(heading)), justify="right" if numeric else "left", overflow="fold", min_width=least)
    for row in cells.rows:
        grid.add_row(*(Text(show(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as capture:
        console.print(grid, crop=False)
    print("\n".join(text.rstrip() for text in capture.get().splitlines()))


def print_blocks(blocks: Iterable[Block]) -> None:
    """Print lines and tables."""
    for block in blocks:
        if not isinstance(block, Table):
            line(block)
            continue
        if block.caption:
            line(f"{block.caption}:")
        table(block.headings, block.rows)
