"""Running a study: what is missing, and then its results."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import psutil

from jaxrl_bounds.formats.writing import atomic
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.numerics.arguments import whole_number
from jaxrl_bounds.numerics.workers import Progress, default_workers
from jaxrl_bounds.simulation import request
from jaxrl_bounds.study import storage
from jaxrl_bounds.study.files import StudyLike, read_study
from jaxrl_bounds.study.reports import page
from jaxrl_bounds.study.running import assembly
from jaxrl_bounds.study.running.folder import CHUNKS, MANIFEST, Manifest, locked
from jaxrl_bounds.study.running.identity import environment
from jaxrl_bounds.study.running.jobs import Case, Job, Plan
from jaxrl_bounds.study.running.pieces import Piece, tile
from jaxrl_bounds.study.running.resuming import continued
from jaxrl_bounds.study.running.schedule import COPIES, Budget, run_missing
from jaxrl_bounds.study.running.store import InMemory, Store
from jaxrl_bounds.study.running.workers import Machine, Workers, workers_for
from jaxrl_bounds.study.stored import RESULTS

if TYPE_CHECKING:
    import xarray


class Resources(NamedTuple):
    """Where a study runs, and in how much memory. No result depends on them."""

    workers: int | None = None
    scheduler: Any = None
    budget: Budget = Budget()

    @classmethod
    def checked(
        cls,
        workers: Any = None,
        scheduler: Any = None,
        memory: float = 1.0,
        device_memory: float | None = None,
        chunk: Any = None,
    ) -> "Resources":
        """Memory is in GB."""
        if not all(size is None or 0 < size < 1e9 for size in (memory, device_memory)):
            raise InputError("a memory budget is a positive number of GB")
        if workers is not None and scheduler is not None:
            raise InputError("a cluster sets its own number of threads: give workers or a scheduler, not both")
        budget = Budget(memory * 2**30, device_memory and device_memory * 2**30)
        budget = budget if chunk is None else budget._replace(chunk=whole_number("the chunk", chunk, 1, 10**9))
        return cls(request.sizes(1, None, 1, 0, workers).workers, scheduler, budget)


def _missing(plan: Plan, store: Store) -> dict[Job, list[Piece]]:
    return {job: pieces for job in plan.jobs if (pieces := tile(job.whole, store.pieces(job))[1])}


def replicates(plan: Plan) -> int:
    """The number that `progress` counts up to."""
    return sum(job.whole.size for job in plan.jobs if job.seeds)


def _complete(plan: Plan, store: Store, workers: Workers, budget: Budget, progress: Progress) -> list[Case]:
    """Run what is missing, and stamp each case with how it was made."""
    missing, machine = _missing(plan, store), workers.machine
    if progress:
        progress(replicates(plan) - sum(piece.size for job, own in missing.items() if job.seeds for piece in own))
    workers.warn(list(missing))
    run_missing(missing, workers, store, budget, progress)
    return [assembly.stamped(case, plan.text, machine.device) for case in plan.cases]


def run_in_memory(plan: Plan, workers: int | None = None, progress: Progress = None) -> "list[xarray.Dataset]":
    """Each case's dataset."""
    request.check_output(sum(job.kept for job in plan.jobs))
    store, resources = InMemory(), Resources.checked(workers)
    with workers_for(plan, resources.workers) as local:
        cases = _complete(plan, store, local, resources.budget, progress)
    return [assembly.in_memory(case, store) for case in cases]


def _manifest(folder: Path) -> Manifest:
    """The folder's record; a blank one if a study can begin there."""
    if manifest := Manifest.read(folder):
        return manifest
    storage.check_folder(folder, CHUNKS, MANIFEST)
    return Manifest()


def run_in_folder(
    plan: Plan, folder: Path, resources: Resources, progress: Progress = None, guarantees: bool = False
) -> dict[str, Path]:
    """Begin, resume or extend a study, and give the folder of each case's results."""
    continued(_manifest(folder), folder, plan, {} if resources.scheduler else environment())
    with workers_for(plan, resources.workers, resources.scheduler) as workers, locked(folder):
        manifest, notes = continued(_manifest(folder), folder, plan, workers.machine.environment)
        for note in notes:
            warnings.warn(note, stacklevel=3)
        manifest.device, store = workers.machine.device, manifest.store(folder)
        manifest.write(folder)
        cases = _complete(plan, store, workers, resources.budget, progress)
        # From here on, results may hold all these runs, so no later study may leave any out.
        manifest.finished = {manifest.name_of(job.key): (job.title, job.instances, job.seeds or 1) for job in plan.jobs}
        manifest.finished_study = plan.text
        manifest.write(folder)
        places = {case.name: folder / manifest.cases[case.name] for case in cases}
        reported = [place for place in dict.fromkeys([folder, *places.values()]) if page.withdraw_report(place)]
        for case, place in zip(cases, places.values(), strict=True):
            place.mkdir(exist_ok=True)
            with atomic(place / RESULTS) as draft:
                assembly.into_file(case, store, draft)
            with storage.open_results(place / RESULTS) as results:
                storage.write_overview(results, place, guarantees)
        for place in reported:
            page.write_report(place)
    return places


def run_study(
    study: StudyLike,
    out: str | os.PathLike[str],
    *,
    workers: int | None = None,
    scheduler: Any = None,
    memory: float = 1.0,
    device_memory: float | None = None,
    chunk: int | None = None,
    progress: Progress = None,
) -> dict[str, Path]:
    """Run what a folder lacks of a study, and give the folder of each case's results, for `load_results`.

    Args:
        study: a TOML file, or its keys in a dictionary.
        out: a new folder, or that of an earlier run of this study or of a part of it.
        workers: the number of threads; by default one for each core or device.
        scheduler: the address of a Dask scheduler, or a client, whose workers do the work.
        memory, device_memory: the GB that chunks in flight may take on the host, and on each accelerator.
        chunk: the most replicates in a chunk.
        progress: called with the number of replicates that have just finished, or were there already.
    """
    resources = Resources.checked(workers, scheduler, memory, device_memory, chunk)
    return run_in_folder(read_study(study), Path(out), resources, progress)


def forecast(plan: Plan, folder: Path | None, resources: Resources) -> dict[str, Any]:
    """The time, memory and disk that the rest of a study would take on this machine, from a few replicates."""
    machine, slots = Machine.here(), resources.workers or default_workers()
    store: Store = InMemory()
    if folder is not None:
        manifest, _ = continued(_manifest(folder), folder, plan, {} if resources.scheduler else machine.environment)
        store = manifest.store(folder)
    missing = _missing(plan, store)
    left = {job: sum(piece.size for piece in pieces) for job, pieces in missing.items()}
    rows: list[dict[str, Any]] = [
        {
            "job": job.title,
            "replicates": job.whole.size,
            "left": left.get(job, 0),
            "thread_seconds": left[job] * job.seconds_each() if job in left else 0.0,
        }
        for job in plan.jobs
    ]
    chunks = [min(size, resources.budget.most(job, slots, machine)) * job.numbers for job, size in left.items()]
    return {
        "jobs": rows,
        "threads": slots,
        "seconds": sum(row["thread_seconds"] for row in rows)
        / min(slots, default_workers(), max(sum(left.values()), 1)),
        "memory": psutil.Process().memory_info().rss + 8 * COPIES * slots * max(chunks, default=0),
        "disk": 16 * sum(job.kept for job in plan.jobs),
    }


def forecast_study(study: StudyLike, out: str | os.PathLike[str] | None = None, **options: Any) -> dict[str, Any]:
    """Check a study, and estimate the `seconds`, and the bytes of `memory` and `disk`, that `run_study` would take."""
    return forecast(read_study(study), None if out is None else Path(out), Resources.checked(**options))
