"""Commands about study files and their folders."""

from pathlib import Path

from jaxrl_bounds.cli.arguments.shared import Json, Workers, app


@app.command
def run(
    study: Path,
    /,
    *,
    out: Path | None = None,
    dry_run: bool = False,
    workers: Workers = None,
    scheduler: str | None = None,
    memory: float = 1.0,
    device_memory: float | None = None,
    chunk: float | None = None,
    json: Json = False,
) -> int:
    """Run a study file. Run it again to go on after an interruption, or after adding to it.

    Args:
        study: A TOML file.
        out: The study's folder; by default NAME-results, beside NAME.toml.
        dry_run: Only check the study, and estimate its time and memory.
        scheduler: The address of a Dask scheduler, whose workers do the work.
        memory: The GB of the host's memory that chunks in flight may take.
        device_memory: The same on each accelerator; by default all that JAX may use.
        chunk: The most replicates in a chunk.
    """
    from jaxrl_bounds.cli import studies

    limits = {"memory": memory, "device_memory": device_memory, "chunk": chunk}
    return studies.run(study, out, dry_run, json, workers=workers, scheduler=scheduler, **limits)


@app.command
def report(folder: Path, /) -> int:
    """Write a study's report as one HTML page, with its figures and tables as files for a paper.

    Args:
        folder: That of a study. If it has not finished, this takes the runs that have.
    """
    from jaxrl_bounds.cli import results

    return results.report(folder)


@app.command
def export(folder: Path, /, *, out: Path | None = None, final: bool = False) -> int:
    """Write a study's runs as tidy CSV.

    Args:
        folder: That of a study. If it has not finished, this takes the runs that have.
        out: A new file; by default standard output.
        final: Keep only each run's last checkpoint.
    """
    from jaxrl_bounds.cli import results

    return results.export(folder, out, final)
