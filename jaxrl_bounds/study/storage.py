"""Saving results without ever replacing earlier ones, and opening those of any release."""

import contextlib
import json
import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxrl_bounds.formats.writing import atomic
from jaxrl_bounds.numerics.status import InputError
from jaxrl_bounds.study.reports import regret
from jaxrl_bounds.study.reports.views import view_of
from jaxrl_bounds.study.running.assembly import into_file, write_netcdf
from jaxrl_bounds.study.running.folder import Manifest
from jaxrl_bounds.study.running.identity import PACKAGE
from jaxrl_bounds.study.stored import RELEASE, RESULTS, RESULTS_VERSION
from jaxrl_bounds.study.unfinished import Portion, finished_portions
from jaxrl_bounds.study.wording import to_json

if TYPE_CHECKING:
    import xarray

Source = Path | Portion
SUMMARY = "summary.json"
_FURTHER = ", further runs "
_FIGURES = "regret asymptotics online simulator best-policy-simulator best-policy-trajectory tails information errors"
_FILES = (RESULTS, SUMMARY, *(f"{name}.png" for name in _FIGURES.split()))


def saved_files(folder: Path, *others: str) -> list[str]:
    """Those of a study's files that a folder holds."""
    return [name for name in (*_FILES, *others) if os.path.lexists(folder / name)]


def _claim(folder: Path) -> bool:
    """Whether the folder is free. Of two processes that ask at once, only one is told so."""
    try:
        if saved_files(folder, "study.json"):
            return False
        (folder / SUMMARY).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def check_folder(folder: Path, *others: str) -> None:
    """Raise unless results, and files of these other names, can be saved in a folder. It need not exist yet."""
    if taken := saved_files(folder, *others):
        raise InputError(f"{folder} already holds {taken[0]}, which is never overwritten: choose another folder")
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"cannot save results in {folder}: {error.strerror}") from None


def write_overview(results: "xarray.Dataset", folder: Path, guarantees: bool = False) -> None:
    """The summary and the figures, which can always be made again from the results."""
    view = view_of(results)
    summary = view.summary(results)
    with atomic(folder / SUMMARY) as draft:
        draft.write_text(to_json({"format_version": RESULTS_VERSION} | summary) + "\n")
    with_bounds = guarantees and results.attrs["kind"] == "regret"
    for name, figure in (
        regret.figures(results, summary, True) if with_bounds else view.figures(results, summary)
    ).items():
        with atomic(folder / f"{name}.png") as draft:
            figure.savefig(draft)


def save_results(results: "xarray.Dataset", folder: str | os.PathLike[str], *, guarantees: bool = False) -> Path:
    """Write the dataset, its summary and its figures, and return the folder that holds them.

    Files appear whole or not at all. If `folder` holds results already, these go to a new folder inside it.
    `guarantees` adds the published bounds to a figure of regret.
    """
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix="results-", dir=folder))
    with atomic(staging / RESULTS) as draft:
        write_netcdf(results, draft)
    write_overview(results, staging, guarantees)
    if not _claim(folder):
        warnings.warn(f"{folder} already holds results, so these are in {staging}", stacklevel=2)
        return staging
    for name in saved_files(staging):
        (staging / name).replace(folder / name)
    staging.rmdir()
    return folder


def _study_sources(folder: Path, manifest: Manifest) -> dict[str, Source]:
    """A case's results, if it has any, and then whatever runs have finished since."""
    files = {name: path for name, place in manifest.cases.items() if (path := folder / place / RESULTS).is_file()}
    held: dict[str, xarray.Coordinates | None] = {name: None for name in manifest.cases if name not in files}
    for name, path in files.items():
        with open_results(path) as results:
            held |= {} if results.attrs.get("study") == manifest.study else {name: results.coords}
    if not held:
        return dict(files)
    portions, faults = finished_portions(folder, manifest, held)
    sources: dict[str, Source] = {}
    for name in manifest.cases:
        found = [*([files[name]] if name in files else []), *portions.get(name, ())]
        sources |= {name + f"{_FURTHER}{index}" * bool(index): one for index, one in enumerate(found)}
    if not sources:
        cause = "; ".join(faults) or "nor has any of its runs: run it again to go on"
        raise InputError(f"the study in {folder} has not finished, and {cause}")
    names = f", as {len(sources):,} cases: {'; '.join(list(sources)[:5])}" + "; ..." * (len(sources) > 5)
    note = f"the study in {folder} has not finished, so only its finished runs are shown" + names * (len(sources) > 1)
    warnings.warn(". But ".join([note, *faults]), stacklevel=4)
    return sources


def result_files(folder: str | os.PathLike[str]) -> dict[str, Source]:
    """What `open_results` takes, for each case in a study's folder; or for the one file that this is, or holds.

    Every run in a case has finished, so those of a study that was cut short can make several cases.
    """
    folder = Path(folder)
    if not folder.exists():
        raise InputError(f"{folder}: there is no such folder")
    if not folder.is_file() and (manifest := Manifest.read(folder)):
        return _study_sources(folder, manifest)
    if not (path := folder if folder.is_file() else folder / RESULTS).is_file():
        raise InputError(f"{folder} holds no {RESULTS}")
    with open_results(path) as results:
        return {results.attrs.get("case", results.attrs.get("model", "the model")): path}


@contextlib.contextmanager
def open_results(path: Source) -> Iterator["xarray.Dataset"]:
    """A file's dataset in the present format. Its numbers are read only when they are used."""
    import xarray  # slow to import

    if isinstance(path, Portion):  # opening leaves a study's folder as it is
        with tempfile.TemporaryDirectory() as spare:
            into_file(path.case, path.store, Path(spare, RESULTS))
            with open_results(Path(spare, RESULTS)) as joined:
                yield joined
        return
    try:
        results = xarray.open_dataset(path, engine="h5netcdf", cache=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read results ({error})") from None
    with results:
        if (version := results.attrs.get("format_version")) is None:
            raise InputError(f"{path} is a NetCDF file, but not the results of a study")
        if version not in range(1, RESULTS_VERSION + 1):
            raise InputError(
                f"{path} has format version {version}, and this release reads up to {RESULTS_VERSION}: "
                "upgrade jaxrl_bounds"
            )
        if version < 2:  # which had no structures, and no K unless it was tight
            results = results.assign(K_tight=results["K"].notnull()).assign_attrs(structure="")
        if version < 3:  # which had only studies of regret
            results = results.assign_attrs(kind="regret", format_version=3)
        if RELEASE not in results and "status" in results:  # then one release made all the runs
            release, runs = np.array(json.loads(results.attrs["versions"])[PACKAGE], object), results["status"]
            results = results.assign({RELEASE: (runs.dims, np.broadcast_to(release, runs.shape))})
        yield results


def load_results(folder: str | os.PathLike[str], case: str | None = None) -> "xarray.Dataset":
    """The dataset that a command, `run_study` or `save_results` wrote in a folder.

    Name the `case` if the study has several. Of a study that has not finished, this gives the learners, instances
    and seeds whose runs all have, with a warning that names the cases that hold any further runs.
    """
    files = result_files(folder)
    own = [name for name in files if not name.startswith(next(iter(files)) + _FURTHER)]
    if case not in files and (case is not None or len(own) > 1):
        raise InputError(f"give case=, with one of those in {folder}: {'; '.join(files)}")
    with open_results(files[case or own[0]]) as results:
        return results.load()
