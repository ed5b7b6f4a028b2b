"""Join a case's chunks into one labelled dataset: in memory, or in a NetCDF file one chunk at a time."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxrl_bounds.numerics import failed
from jaxrl_bounds.study.running.identity import BACK_END, PACKAGE
from jaxrl_bounds.study.running.jobs import STAMP, Case
from jaxrl_bounds.study.running.pieces import tile
from jaxrl_bounds.study.running.store import Store
from jaxrl_bounds.study.stored import RELEASE, RESULTS_VERSION

if TYPE_CHECKING:
    import xarray

Create = Callable[[str, dict[str, int], np.dtype], Any]


class _Origins(NamedTuple):
    """What ran a case."""

    versions: dict[str, list[str]]  # of each package
    axes: tuple[str, ...]
    releases: np.ndarray | None  # for each run, an index into this package's versions; None if there are no runs

    @property
    def attributes(self) -> dict[str, str]:
        return {"versions": json.dumps({name: " and ".join(sorted(own)) for name, own in self.versions.items()})}


def _fill(case: Case, store: Store, create: Create) -> _Origins:
    """`create(name, sizes of the axes, type)` gives an array in which what no job gives is NaN.

    Only the instances and seeds that the frame names are taken.
    """
    sizes, arrays = {str(axis): size for axis, size in case.frame.sizes.items()}, {}
    numbers: dict[str, np.ndarray] = {axis: case.frame[axis].values for axis in ("instance", "seed") if axis in sizes}
    origins = _Origins({}, (), None)

    def put(name: str, where: dict[str, Any], values: np.ndarray) -> None:
        own = dict(zip(case.axes[name], values.shape[values.ndim - len(case.axes[name]) :], strict=True))
        if name not in arrays:
            arrays[name] = create(name, {axis: (own | sizes)[axis] for axis in where | own}, values.dtype)
        arrays[name][(*where.values(), *map(slice, own.values()))] = values

    for place, job in case.jobs:
        totals: dict[str, Any] = {}
        whole, kept = True, {"instance": "instance" in sizes, "seed": job.seeds is not None}
        for piece in tile(job.whole, store.pieces(job))[0]:
            ends = {axis: (span.start, span.stop) for axis, span in zip(kept, piece, strict=True) if kept[axis]}
            spans = {axis: slice(*np.searchsorted(numbers[axis], own).tolist()) for axis, own in ends.items()}
            taken = [numbers[axis][spans[axis]] - ends[axis][0] if kept[axis] else [0] for axis in kept]
            if not all(map(len, taken)):
                continue
            chunk = dict(store.read(job, piece))
            ran = {name: version for name, version in json.loads(str(chunk.pop(STAMP))).items() if name != BACK_END}
            for name, version in ran.items():
                origins.versions[name] = list(dict.fromkeys([*origins.versions.get(name, ()), version]))
            if job.seeds:
                if origins.releases is None:
                    axes = (*place, *spans)
                    origins = origins._replace(axes=axes, releases=np.zeros([sizes[axis] for axis in axes], np.uint8))
                origins.releases[(*place.values(), *spans.values())] = origins.versions[PACKAGE].index(ran[PACKAGE])  # type: ignore[index]
            for name, values in chunk.items():
                if name.startswith("mean_"):  # whole numbers add up exactly, in any order
                    totals[name] = totals.get(name, 0) + values[0, 0].astype(object)
                    whole &= len(taken[1]) == len(piece.seeds)
                else:
                    values = values[np.ix_(*taken)][tuple(slice(None) if keep else 0 for keep in kept.values())]
                    put(name, place | spans, values)
                    whole &= name != "status" or not failed(values).any()
        for name, total in totals.items():
            put(name, place, (total / sizes["seed"]).astype(np.float64) * (1 if whole else np.nan))
    return origins


def stamped(case: Case, study: str, device: str) -> Case:
    """The case, with the text of its study and the kind of its device among its attributes."""
    about = {"format_version": RESULTS_VERSION, "study": study, "device": device, "case": case.name}
    return case._replace(frame=case.frame.assign_attrs(about))


def in_memory(case: Case, store: Store) -> "xarray.Dataset":
    """The dataset of a finished case."""
    variables = {}

    def create(name: str, sizes: dict[str, int], dtype: np.dtype) -> np.ndarray:
        variables[name] = tuple(sizes), np.full(tuple(sizes.values()), np.nan if dtype.kind == "f" else 0, dtype)
        return variables[name][1]

    origins = _fill(case, store, create)
    if origins.releases is not None:
        variables[RELEASE] = origins.axes, np.array(origins.versions[PACKAGE], object)[origins.releases]
    results = case.frame.assign(variables).assign_attrs(origins.attributes)
    return results.assign_attrs(case.findings(results))


@contextlib.contextmanager
def _opened(path: Path, mode: str = "a") -> Iterator[Any]:
    """Python's own file reports a full disk as an ordinary error, where HDF5's can crash the process."""
    import h5netcdf  # slow to import

    with path.open("w+b" if mode == "w" else "r+b") as raw, h5netcdf.File(raw, mode) as file:
        yield file


def write_netcdf(dataset: "xarray.Dataset", path: Path) -> None:
    """As `to_netcdf`, but in this process alone: that would ask any default Dask client for a lock."""
    from xarray.backends import H5NetCDFStore  # slow to import

    with _opened(path, "w") as file:
        dataset.compute().dump_to_store(H5NetCDFStore(file))


def into_file(case: Case, store: Store, path: Path) -> None:
    """The same dataset, in memory that does not grow with it."""
    import xarray  # slow to import

    def create(name: str, sizes: dict[str, int], dtype: np.dtype) -> Any:
        file.dimensions.update({axis: size for axis, size in sizes.items() if axis not in file.dimensions})
        blank = np.nan if dtype.kind == "f" else None
        variable = file.create_variable(name, tuple(sizes), np.int8 if dtype.kind == "b" else dtype, fillvalue=blank)
        if dtype.kind == "b":
            variable.attrs["dtype"] = "bool"  # as xarray writes truth values
        return variable

    write_netcdf(case.frame, path)
    with _opened(path) as file:
        origins = _fill(case, store, create)
        file.attrs.update(origins.attributes)
        if origins.releases is not None:  # as letters, which xarray reads only when they are used
            letters = np.array(origins.versions[PACKAGE], "S")[:, None].view("S1")
            sizes = dict(zip(origins.axes, origins.releases.shape, strict=True))
            variable = create(RELEASE, sizes | {f"string{letters.shape[1]}": letters.shape[1]}, letters.dtype)
            variable.attrs["_Encoding"], variable[...] = "utf-8", letters[origins.releases]
    with xarray.open_dataset(path, engine="h5netcdf", cache=False) as results:
        findings = case.findings(results)
    with _opened(path) as file:
        file.attrs.update(findings)
