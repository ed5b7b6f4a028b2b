"""Studies give the same results however they are split, spread, interrupted or extended."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import tomli_w
import xarray
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_bounds as jb
from jaxrl_bounds import study
from jaxrl_bounds.study import storage
from jaxrl_bounds.study.running import folder as folders
from jaxrl_bounds.study.running.pieces import Piece, tile

MINE = """
import numpy as np
import jaxrl_bounds as jb
from shift import SHIFT

class Coin(jb.agents.Episodic):
    chance: float = jb.agents.setting(0.5, above=0, below=1)

    def plan(self, memory, counts, key):
        return memory, jb.agents.Plan(SHIFT + abs(memory.mask * self.chance - np.array([1, 0])))
"""
MODEL = {"name": "dense", "states": 3, "actions": 2, "instances": 5}
KEYS = {"horizon": 200, "seeds": 6, "models": [MODEL], "learners": [{"import": "mine:Coin", "chance": [0.2, 0.7]}]}


def write(folder, **changes):
    (folder / "mine.py").write_text(MINE)
    (folder / "shift.py").write_text("SHIFT = 0\n")
    (folder / "study.toml").write_text(tomli_w.dumps(KEYS | changes))
    return folder / "study.toml"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def finished(file):
    jb.run_study(file, file.parent / "out")
    return file.parent / "out"


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(storage, "write_overview", lambda *_: None)


def same(first, second):
    xarray.testing.assert_identical(study.load_results(first), study.load_results(second))


def places(out):
    return {str(np.load(path)["place"]) for path in out.glob("chunks/*/*.npz") if "regret" in np.load(path)}


@pytest.fixture
def begun(finished, tmp_path):
    """A folder with the bounds alone, which spares other processes their compilation."""
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    for path in [path for path in tmp_path.glob("chunks/*/*.npz") if "regret" in np.load(path)]:
        path.unlink()
    (tmp_path / "results.nc").unlink()


def runs_done(file, out, **options):
    """The replicates that were there, and those that were then run."""
    counts = []
    jb.run_study(file, out, progress=counts.append, **options)
    return counts[0], sum(counts[1:])


spans = st.builds(lambda start, size: range(start, start + size), st.integers(0, 8), st.integers(1, 6))


@given(st.lists(st.builds(Piece, spans, spans), max_size=8), st.integers(1, 40))
def test_finished_and_missing_pieces_cover_each_replicate_once(done, most):
    used, missing = tile(Piece(range(9), range(11)), done)
    covered = np.zeros((9, 11), int)
    while missing:
        piece, rest = missing.pop().cut(most)
        assert 0 < piece.size <= most
        used, missing = [*used, piece], missing + rest
    for piece in used:
        covered[np.ix_(*piece)] += 1
    assert (covered == 1).all()


def test_a_study_holds_the_runs_of_simulate_and_each_instances_bound(finished):
    results = study.load_results(finished)
    batch = study.stored_model(results)
    runs = jb.simulate(jb.agents.FixedPolicy(np.tile([0.3, 0.7], (3, 1))), batch, 200, 6)
    np.testing.assert_allclose(results["regret"].sel(agent="Coin:chance=0.7"), runs.regret, rtol=1e-12)
    np.testing.assert_allclose(results["K"], jb.lower_bound(batch).value)
    assert np.unique(results["K"]).size == 5 and results["mask"].dtype == bool


@pytest.mark.parametrize("options", [{"chunk": 1, "workers": 2}, {"chunk": 13, "workers": 1}, {"memory": 1e-5}])
def test_chunks_and_threads_change_nothing(file, finished, tmp_path, options):
    jb.run_study(file, tmp_path, **options)
    same(tmp_path, finished)
    assert len(list(tmp_path.glob("chunks/*/*"))) >= 60 // options.get("chunk", 3)


def test_only_what_was_added_is_run(file, finished, tmp_path):
    small = {"seeds": 4, "models": [MODEL | {"instances": 2}], "learners": [{"import": "mine:Coin", "chance": [0.7]}]}
    (part := file.with_name("part.toml")).write_text(tomli_w.dumps(KEYS | small))
    assert [runs_done(own, tmp_path) for own in (part, file, file)] == [(0, 8), (8, 52), (60, 0)]
    same(tmp_path, finished)
    with pytest.raises(jb.InputError, match=r"finished results, which are never overwritten, of .*Coin:chance=0.2"):
        jb.run_study(part, tmp_path)


def test_a_full_disk_and_damaged_chunks_lose_only_those_chunks(file, finished, tmp_path, monkeypatch):
    save, saved = np.savez, []

    def filling(path, **arrays):
        if len(saved) == 20:
            path.write_bytes(b"PK")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(path, **arrays)
        saved.append("regret" in arrays)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(np, "savez", filling)
        jb.run_study(file, tmp_path, chunk=1)
    with pytest.warns(UserWarning, match="has not finished"):
        assert np.isfinite(study.load_results(tmp_path)["regret"]).all()
    cut, flipped, *_ = (path for path in tmp_path.glob("chunks/*/*.npz") if "regret" in np.load(path))
    cut.write_bytes(cut.read_bytes()[:-40])
    flipped.write_bytes(flipped.read_bytes()[:300] + b"\xff" + flipped.read_bytes()[301:])
    with pytest.warns(UserWarning, match="is damaged"):
        assert runs_done(file, tmp_path) == (sum(saved) - 2, 62 - sum(saved))
    same(tmp_path, finished)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("mine.py", "0.5", "0.50", "the source of mine has changed"),
        ("shift.py", "0", "0.0", "the source of shift has changed"),
        ("study.toml", "horizon = 200", "horizon = 300", "the horizon was 200 and is now 300"),
        ("study.toml", "seeds = 6", "seeds = 6\nseed = 1", "the seed was 0 and is now 1"),
        (
            "study.toml",
            "instances = 5",
            "instances = 5, reward_range = [0, 2]",
            "the model dense:states=3,actions=2 has",
        ),
        ("out/study.json", '"back end": "', '"back end": "x', "back end was x"),
    ],
)
def test_after_an_edit_resuming_is_refused(finished, tmp_path, name, old, new, message):
    shutil.copytree(finished.parent, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    with pytest.raises(jb.InputError, match=message):
        jb.run_study(tmp_path / "study.toml", tmp_path / "out")


def test_a_model_file_counts_by_its_contents(tmp_path):
    text = "state,action,next_state,probability,reward\na,x,a,1,0.5\na,y,a,1,0.25\n"
    (tmp_path / "arms.csv").write_text(text)
    file = write(tmp_path, models=[{"file": "arms.csv"}], learners=[])
    jb.run_study(file, tmp_path / "out")
    (tmp_path / "arms.csv").write_text(text.replace("\n", "\r\n"))
    jb.run_study(file, tmp_path / "out")
    (tmp_path / "arms.csv").write_text(text.replace("0.25", "0.26"))
    with pytest.raises(jb.InputError, match=r"the model arms\.csv has changed"):
        jb.run_study(file, tmp_path / "out")


def test_a_folder_in_use_or_with_other_files_is_refused(file, tmp_path):
    with folders.locked(tmp_path), pytest.raises(jb.InputError, match="another process"):
        jb.run_study(file, tmp_path)
    (tmp_path / "summary.json").write_text("mine")
    with pytest.raises(jb.InputError, match="never overwritten"):
        jb.run_study(file, tmp_path)


def test_a_dry_run_counts_what_is_left_and_writes_nothing(file, finished, tmp_path):
    fresh, done = study.forecast_study(file, tmp_path / "out"), study.forecast_study(file, finished)
    assert [row["left"] for row in fresh["jobs"]] == [5, 30, 30] and not list(tmp_path.iterdir())
    assert fresh["seconds"] > 0 == done["seconds"]
    assert 0.5 < fresh["disk"] / sum(path.stat().st_size for path in finished.rglob("*.n*")) < 2


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.slow
def test_four_devices_all_work_and_a_signal_stops_the_command_cleanly(file, finished, tmp_path, begun):
    command = [sys.executable, "-m", "jaxrl_bounds", "run", file, "--out", tmp_path, "--chunk", "1"]
    with subprocess.Popen(
        command, env=os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}, stderr=-1
    ) as process:
        while process.poll() is None and len(places(tmp_path)) < 4:
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 143 and process.stderr.read() == b"interrupted\n"
    assert len(places(tmp_path)) == 4 and not list(tmp_path.rglob(".draft*"))
    jb.run_study(file, tmp_path)
    same(tmp_path, finished)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_results_though_a_worker_is_killed(file, finished, tmp_path, begun):
    import distributed

    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
        "silence_logs": 60,
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        with distributed.Client(cluster) as client:
            processes, killed = client.run(os.getpid), []

        def kill(_):
            if not killed and places(tmp_path):
                killed.append(places(tmp_path).pop())
                os.kill(processes[killed[0]], signal.SIGKILL)

        jb.run_study(file, tmp_path, scheduler=cluster.scheduler_address, chunk=1, progress=kill)
    assert killed and len(places(tmp_path)) >= 2
    same(tmp_path, finished)
