"""The report: one page that needs no other file, and its figures and tables as files for a paper."""

import base64
import html
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from jaxrl_bounds.formats.writing import atomic
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.study.reports import latex
from jaxrl_bounds.study.reports.blocks import Block, Table, show
from jaxrl_bounds.study.reports.spread import failed_runs, regret_spread
from jaxrl_bounds.study.reports.views import view_of
from jaxrl_bounds.study.storage import open_results, result_files
from jaxrl_bounds.study.wording import printable

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

PAGE, FILES = "report.html", "report"
_MARK = '<meta name="generator" content="jaxrl-bounds">'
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


def _picture(name: str, figure: "Figure", folder: Path) -> str:
    import matplotlib  # slow to import

    for form, options in ("pdf", {"metadata": {"CreationDate": None}}), ("png", {"dpi": 200}):
        with io.BytesIO() as data, matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
            figure.savefig(data, format=form, **options)
            _write(folder / f"{name}.{form}", picture := data.getvalue())
    return f'<img alt="Plot: {html.escape(name)}" src="data:image/png;base64,{base64.b64encode(picture).decode()}">'


def _case(results: "xarray.Dataset", folder: Path) -> Iterator[str]:
    view = view_of(results)
    summary = view.summary(results)
    blocks: list[Block] = list(view.blocks(results, summary))
    blocks += regret_spread(results) if "regret" in results else []
    blocks += [failed_runs(results)] if "status" in results else []
    pictures = [_picture(name, figure, folder) for name, figure in view.figures(results, summary).items()]
    for block in filter(None, blocks):
        if isinstance(block, Table):
            _write(folder / f"{block.name}.tex", latex.tabular(block).encode())
            yield from [*pictures, _table(block)]
            pictures = []
        else:
            yield _tag("p", block)
    yield from pictures


def _reproduction(results: "xarray.Dataset") -> Iterator[str]:
    attributes = results.attrs
    versions = ", ".join(f"{name} {version}" for name, version in json.loads(attributes["versions"]).items())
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


def write_report(folder: str | os.PathLike[str]) -> Path:
    """Write `report.html` in a study's folder, and give its path. PDF, PNG and LaTeX files go in `report/`."""
    files = result_files(folder)
    folder = Path(folder).parent if Path(folder).is_file() else Path(folder)
    page, ours = folder / PAGE, (folder / PAGE).is_file() and _MARK.encode() in (folder / PAGE).read_bytes()[:200]
    if not ours and (taken := [name for name in (PAGE, FILES) if os.path.lexists(folder / name)]):
        raise InputError(f"{folder / taken[0]} is not from a report, and is never overwritten: move it")
    if not ours:  # so that a report that is cut short can be written again
        _write(page, _HEAD.encode())
    parts = [_HEAD, _tag("title", f"Study {folder.resolve().name}"), _tag("h1", f"Study {folder.resolve().name}")]
    if len(files) > 1:
        links = (_tag("a", name, f' href="#case-{index}"') for index, name in enumerate(files))
        parts += ["<ul>", *(f"<li>{link}</li>" for link in links), "</ul>"]
    for index, (name, file) in enumerate(files.items()):
        (place := folder / FILES / file.parent.relative_to(folder)).mkdir(parents=True, exist_ok=True)
        with open_results(file) as results:
            parts += [_tag("h2", name, f' id="case-{index}"'), *_case(results, place)]
            parts += _reproduction(results) if index == len(files) - 1 else []
    _write(page, "\n".join([*parts, "</html>\n"]).encode())
    return page
