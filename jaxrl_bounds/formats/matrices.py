"""Named matrices, from a text file of rows or from an .npz archive."""

import csv
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxrl_bounds.formats.archive import opened_archive, read_array
from jaxrl_bounds.formats.cells import decimal_marks, number
from jaxrl_bounds.formats.table import text_lines
from jaxrl_bounds.mdp.description import listing
from jaxrl_bounds.numerics.status import InputError

MAX_TEXT_BYTES = 8 * 2**20
_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", "")
_COMMENT = re.compile(r"(^|\s)(#(?![A-Z/]+[!?0]|N/A)|//).*|^(%|sep=|```).*")  # but not a spreadsheet's #DIV/0!
_NAME = re.compile(r"""[\s,;]*["']?([A-Za-z])["']?\s*(?:[=:]|[\s,;|"]*$)""")
_SETTING = re.compile(r"""[\s,;"]*([A-Za-z]\w+)\s*=\s*(np\.|array\(|[-+.\d[])""")  # which is no title
_BRACKET = re.compile(r"\s*(np\.)?(array\()?\[")
_NUMERIC = re.compile(r"[-+\u2212\u2013($\u20ac\u00a3\"\s]*([.,]?\d|(nan|inf|infinity|na|n/a|null)$)|#[a-z]", re.I)


class _Row(NamedTuple):
    line: int
    cells: list[str]


def _texts(lines: list[str], names: Sequence[str]) -> Iterator[tuple[str, int, str | list[str]]]:
    """Each row after its matrix's name and its line's number: as text, or from within brackets as cells."""
    name, seen, depth = "", set(), 0
    for place, line in enumerate(lines, 1):
        text = _COMMENT.sub("", line.rstrip("\n"))
        if setting := _SETTING.match(text):
            raise InputError(f"line {place}: {setting[1]} is not one of {listing(names)}: start a note with #")
        if heading := _NAME.match(text):
            name, text = heading[1].upper(), text[heading.end() :]
            if name not in names or name in seen:
                fault = "is given twice" if name in seen else f"is not one of {listing(names)}"
                raise InputError(f"line {place}: the matrix {name} {fault}")
            seen.add(name)
        if depth or _BRACKET.match(text):
            depth += text.count("[") - text.count("]")
            rows = re.split(r"[];]", re.sub(r"(np\.)?array\(|\[|(?<=\])\)|%\s.*", "", text))
            yield from ((name, place, row.replace(",", " ").split()) for row in rows)
        else:
            yield name, place, text
    if depth:
        raise InputError("the square brackets do not match")


def _delimiter(texts: list[str]) -> str:
    """One for the whole file, or a lone 1,5 below rows with semicolons would become two numbers."""
    bare = "\n".join(re.sub(r'"[^"]*"', "0", text).strip() for text in texts if re.match(r"\W*\d|.*[\t;|,]\W*\d", text))
    if re.search(r"\d,\d+ +[-+]?\d", bare) and not {*"\t;|"} & {*bare}:  # 1,5 2,5
        return " "
    return next((mark for mark in "\t;|," if mark in bare), " ")


def _cells(text: str, place: int, delimiter: str) -> list[str]:
    if delimiter == " ":
        text = " ".join(text.split())
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error as error:
        raise InputError(f"line {place}: {error}") from None


def _check_order(line: int, headings: list[str], labels: list[str]) -> None:
    """Places count and names do not, so refuse names that show a different order."""
    for names in headings, labels:
        parts = [match for name in names if (match := re.fullmatch(r"(\D+)(\d{1,9})", name))]
        numbers = [int(part[2]) for part in parts]
        if len({part[1] for part in parts}) == 1 and numbers != sorted(numbers) and headings != labels:
            raise InputError(f"line {line}: {listing(names)} are out of order, and are read by place: sort them")
    if labels != headings and sorted(labels) == sorted(headings):
        raise InputError(f"line {line}: the rows and the columns name the states in different orders")


def _grid(rows: list[_Row], names: Sequence[str]) -> list[_Row]:
    """The rows of numbers, without the titles, headings, labels and empty columns around them."""
    first = next((index for index, row in enumerate(rows) if any(map(_NUMERIC.match, row.cells))), None)
    if first is None:
        return []
    headings, rows = [cell for cell in rows[first - 1].cells if cell] if first else [], rows[first:]
    width = max(len(row.cells) for row in rows)
    if width * len(rows) > MAX_TEXT_BYTES:
        raise InputError(f"line {rows[0].line}: the matrix is past the limit of {MAX_TEXT_BYTES:,} cells")
    table = [row.cells + [""] * (width - len(row.cells)) for row in rows]
    used = [k for k in range(width) if any(cells[k] for cells in table)]
    table = [cells[used[0] : used[-1] + 1] for cells in table]
    labels = [cells[0] for cells in table]
    if all(len(side) > 1 and side == ["", *map(str, range(len(side) - 1))] for side in (table[0], labels)):
        rows, table, labels = rows[1:], [cells[1:] for cells in table[1:]], []  # a data frame's headings and index
    elif all(label[:1].isalpha() and not _NUMERIC.match(label) for label in labels):
        if labels[0] in names and (len({*labels}) < len(labels) or {*labels} <= {*names}) and labels != headings:
            raise InputError(f"line {rows[0].line}: put each matrix's name on a line of its own, or before =")
        table = [cells[1:] for cells in table]
    else:
        labels = []
    _check_order(rows[0].line, headings[-len(table[0]) :], labels)
    return [_Row(row.line, cells) for row, cells in zip(rows, table, strict=True)]


def _numbers(name: str, grid: list[_Row], mark: str | None) -> np.ndarray:
    if not grid:
        raise InputError(f"the matrix {name} has no rows of numbers")
    matrix = np.empty((len(grid), len(grid[0].cells)))
    for row, column in np.ndindex(matrix.shape):
        try:
            matrix[row, column] = number(grid[row].cells[column], mark)
        except InputError as error:
            raise InputError(f"line {grid[row].line}, column {column + 1} of {name}: {error}") from None
    return matrix


def _read_text(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"the file is past the limit of {MAX_TEXT_BYTES >> 20} MB for matrices as text")
    texts = list(_texts(text_lines(path), names))
    delimiter = _delimiter([text for _, _, text in texts if isinstance(text, str)])
    blocks: dict[str, list[_Row]] = {name: [] for name, _, _ in texts}
    for name, place, text in texts:
        if any(cells := _cells(text, place, delimiter) if isinstance(text, str) else text):
            blocks[name].append(_Row(place, cells))
    grids = {name: _grid(rows, names) for name, rows in blocks.items()}
    if unnamed := grids.pop("", []):
        if names[0] in grids:
            raise InputError(f"line {unnamed[0].line} holds numbers before any matrix is named: start it with #")
        grids[names[0]] = unnamed
    every = [cell for grid in grids.values() for row in grid for cell in row.cells]
    marks = decimal_marks(every) or ({"."} if delimiter != ";" and "," not in "".join(every) else set())
    mark = marks.pop() if len(marks) == 1 else None
    return {name: _numbers(name, grid, mark) for name, grid in grids.items()}


def _read_archive(archive: zipfile.ZipFile, keys: list[str], names: Sequence[str]) -> dict[str, np.ndarray]:
    if keys == ["arr_0"]:
        return {names[0]: read_array(archive, keys[0])}
    if len({key.upper() for key in keys} & {*names}) < len(keys):
        raise InputError(f"the archive holds {listing(keys)}, but may hold only one each of {listing(names)}")
    return {key.upper(): read_array(archive, key) for key in keys}


def read_matrices(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """The matrices of a file, whose names are capital letters. The first name is required, and is the default."""
    if not path.is_file():
        raise InputError("this is not a file" if path.exists() else "there is no such file")
    if path.suffix.lower() == ".npz":
        with opened_archive(path) as (archive, keys):
            found = _read_archive(archive, keys, names)
    elif path.suffix.lower() in _TEXT:
        found = _read_text(path, names)
    else:
        raise InputError(f"cannot read {path.suffix} files: save the matrices as .csv, .txt or .npz")
    if names[0] not in found:
        raise InputError(f"there is no matrix {names[0]}: give its rows, one on each line")
    return found
