"""The report: one page that needs no other file, and its figures and tables as files for a paper."""

import base64
import collections
import contextlib
import functools
import html
import io
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxrl_bounds.formats.writing import atomic
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.study.reports import latex
from jaxrl_bounds.study.reports.blocks import Block, Table, show
from jaxrl_bounds.study.reports.spread import failed_runs, regret_spread
from jaxrl_bounds.study.reports.views import view_of
from jaxrl_bounds.study.storage import open_results, result_files
from jaxrl_bounds.study.stored import RELEASE
from jaxrl_bounds.study.wording import printable

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

PAGE, FILES = "report.html", "report"
_MARK = '<meta name="generator" content="jaxrl-bounds">'
_LISTED = re.compile(rf"<!-- wrote ({FILES}(?:/[\w-]+)+\.(?:pdf|png|tex)) -->")
_HEAD = f"""<!doctype html>
<html lang="en"><meta charset="utf-8">{_MARK}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white }}
body {{ max-width: 75rem; margin: 2rem auto; padding: 0 1rem }}
h2 {{ border-top: 1px solid #ccc; margin-top: 2.5rem; padding-top: 1rem }}
h1, h2, p, li {{ overflow-wrap: anywhere }} p {{ margin: .2rem 0 }}
img {{ display: block; max-width: 100%; max-height: 30rem; margin: 1rem 0 }}
figure {{ margin: 1.5rem 0; overflow-x: auto }} figcaption {{ font-weight: 600; margin-bottom: .3rem }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ padding: .2rem .7rem; text-align: left; border-bottom: 1px solid #e4e4e4; vertical-align: top }}
th {{ border-bottom-color: #555 }} .number {{ text-align: right }} td.number {{ white-space: nowrap }}
pre {{ background: #f5f5f5; padding: .8rem; overflow-x: auto }}
</style>
"""
_PENDING = (
    _HEAD + "<p>This report is being renewed. If that was interrupted, run jaxrl-bounds report on its folder.</p>"
)
Save = Callable[[str, bytes], str]


def _tag(name: str, text: object, attributes: str = "") -> str:
    return f"<{name}{attributes}>{html.escape(show(text, latex.DIGITS + 1))}</{name}>"


def _table(table: Table) -> str:
    classes = [' class="number"' * numeric for numeric in table.numeric]
    rows = [("th", table.headings), *(("td", row) for row in table.rows)]
    cells = ("".join(_tag(tag, *both) for both in zip(row, classes, strict=True)) for tag, row in rows)
    return (
        f"<figure>{_tag('figcaption', table.caption)}<table>"
        + "\n".join(f"<tr>{row}</tr>" for row in cells)
        + "</table></figure>"
    )


def _write(path: Path, data: bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(data)


def _saved(folder: Path, inside: Path, name: str, data: bytes) -> str:
    """Write one of the report's files, and give the comment by which the page lists it."""
    (folder / inside).mkdir(parents=True, exist_ok=True)
    _write(folder / inside / name, data)
    return f"<!-- wrote {(inside / name).as_posix()} -->"


def _picture(name: str, figure: "Figure", save: Save) -> str:
    import matplotlib  # slow to import

    listed = ""
    for form, options in ("pdf", {"metadata": {"CreationDate": None}}), ("png", {"dpi": 200}):
        with io.BytesIO() as data, matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
            figure.savefig(data, format=form, **options)
            listed += save(f"{name}.{form}", picture := data.getvalue())
    return (
        listed
        + f'<img alt="Plot: {html.escape(name)}" src="data:image/png;base64,{base64.b64encode(picture).decode()}">'
    )


def _provenance(results: "xarray.Dataset") -> Iterator[str]:
    """What a reader must know of a study that was cut short, or that several releases ran."""
    yield from [results.attrs["unfinished"]] if "unfinished" in results.attrs else []
    if RELEASE in results and len(counts := collections.Counter(np.ravel(results[RELEASE]))) > 1:
        shares = ", ".join(f"{count:,} by {release}" for release, count in sorted(counts.items()))
        yield f"Several releases made these runs: {shares}. The export names each run's."


def _case(results: "xarray.Dataset", save: Save) -> Iterator[str]:
    view, blocks, pictures = view_of(results), list[Block](_provenance(results)), []
    try:
        summary = view.summary(results)
    except InputError as error:
        blocks.append(f"Note: {error}.")
    else:
        blocks += view.blocks(results, summary)
        pictures = [_picture(name, figure, save) for name, figure in view.figures(results, summary).items()]
    blocks += regret_spread(results) if "regret" in results else []
    blocks += [failed_runs(results)] if "status" in results else []
    for block in filter(None, blocks):
        if isinstance(block, Table):
            yield from [*pictures, _table(block), save(f"{block.name}.tex", latex.tabular(block).encode())]
            pictures = []
        else:
            yield _tag("p", block)
    yield from pictures


def _reproduction(results: "xarray.Dataset", packages: dict[str, set[str]]) -> Iterator[str]:
    attributes = results.attrs
    versions = ", ".join(f"{name} {' and '.join(sorted(own))}" for name, own in packages.items())
    yield _tag("h2", "How to reproduce it")
    yield _tag("p", f"Run on {attributes['device']} with {versions}, from the seed {attributes['base_seed']}.")
    yield _tag("p", "The same versions and kind of processor give the same numbers, however the work is split.")
    if text := attributes.get("study"):
        yield _tag("p", "Save this as study.toml, beside any files that it names, and run: jaxrl-bounds run study.toml")
        lines = printable(text, keep="\n")
        yield f"<pre>{html.escape(lines)}</pre>"
    if "settings" in results and results.sizes["agent"]:
        rows = list(zip(results["agent"].values.tolist(), results["settings"].values.tolist(), strict=True))
        yield _table(Table("", "The learners' settings", ["learner", "settings"], rows))


def withdraw_report(folder: Path) -> bool:
    """Take back any report in a folder, with the files that it wrote, and say whether there was one."""
    text = (folder / PAGE).read_text("utf-8", "replace") if (folder / PAGE).is_file() else ""
    if _MARK not in text[:200]:
        return False
    for name in _LISTED.findall(text):
        (folder / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # unless it is now empty
            (folder / name).parent.rmdir()
    _write(folder / PAGE, _PENDING.encode())
    return True


def write_report(folder: str | os.PathLike[str]) -> Path:
    """Write `report.html` in a study's folder, and give its path. PDF, PNG and LaTeX files go in `report/`.

    Of a study that has not finished, it shows the runs that have. Running the study again renews the report.
    """
    files = result_files(folder)
    folder = Path(folder).parent if Path(folder).is_file() else Path(folder)
    page, packages = folder / PAGE, collections.defaultdict[str, set[str]](set)
    if not withdraw_report(folder):
        if taken := [name for name in (PAGE, FILES) if os.path.lexists(folder / name)]:
            raise InputError(f"{folder / taken[0]} is not from a report, and is never overwritten: move it")
        _write(page, _PENDING.encode())  # so that a report that is cut short can be written again
    (folder / FILES).mkdir(exist_ok=True)
    parts = [_HEAD, _tag("title", f"Study {folder.resolve().name}"), _tag("h1", f"Study {folder.resolve().name}")]
    if len(files) > 1:
        links = (_tag("a", name, f' href="#case-{index}"') for index, name in enumerate(files))
        parts += ["<ul>", *(f"<li>{link}</li>" for link in links), "</ul>"]
    for index, (name, file) in enumerate(files.items()):
        inside = file.parent.relative_to(folder) if isinstance(file, Path) else Path(f"unfinished-{index + 1}")
        save = functools.partial(
            _saved, folder, Path(FILES, inside if isinstance(file, Path) or len(files) > 1 else "")
        )
        with open_results(file) as results:
            for package, versions in json.loads(results.attrs["versions"]).items():
                packages[package].update(versions.split(" and "))
            parts += [_tag("h2", name, f' id="case-{index}"'), *_case(results, save)]
            parts += _reproduction(results, packages) if index == len(files) - 1 else []
    _write(page, "\n".join([*parts, "</html>\n"]).encode())
    return page
