"""The command's kept programs must never stand in for other ones."""

import functools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_bounds as jb
from jaxrl_bounds.numerics import kept


@pytest.fixture
def started(tmp_path, monkeypatch):
    """Gives a function as a new process would find it, and notes each trace."""
    monkeypatch.setattr(kept, "_folder", lambda: tmp_path)
    traces = []

    def start(identity="double", factor=2):
        return kept.jit(lambda x, *_: traces.append(x) or factor * x, identity)

    return start, traces


def test_a_program_is_traced_once_for_each_identity_and_type(started):
    start, traces = started
    assert start()(np.ones(2)).tolist() == start()(np.ones(2)).tolist() == [2, 2] and len(traces) == 1
    assert start("triple", 3)(np.ones(2)).tolist() == [3, 3]
    assert start()(np.ones(3)).tolist() == [2, 2, 2] and start()(np.ones(2, int)).dtype == jnp.int32
    for learner in jb.agents.UCRL2(), jb.agents.UCRL2B(), jb.agents.UCRL2(delta=0.5):
        start()(np.ones(2), learner)
    assert len(traces) == 6


class Mine(jb.agents.UCRL2):
    pass


def record():
    pass


@pytest.mark.parametrize(
    ("identity", "argument"), [("a", Mine()), (record, 0), (lambda: 0, 0), (functools.partial(jb.solve, record), 0)]
)
def test_nothing_is_kept_of_a_users_code(started, tmp_path, identity, argument):
    assert started[0](identity)(1.0, argument) == 2 and not list(tmp_path.iterdir())


def test_another_source_or_a_damaged_file_means_another_trace(started, tmp_path, monkeypatch):
    start, traces = started
    start()(1.0)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert start()(1.0) == 2 and len(traces) == 2
    monkeypatch.setattr(kept, "_surroundings", lambda: b"edited")
    assert start()(1.0) == 2 and len(traces) == 3


def test_machines_that_share_a_folder_keep_their_own_programs(started, monkeypatch):
    start, traces = started
    monkeypatch.setattr(kept, "_surroundings", kept._surroundings.__wrapped__)
    for machine in "node1", "node2", "node1":
        monkeypatch.setattr(kept.platform, "node", machine.__str__)
        start()(1.0)
    assert len(traces) == 2


def test_the_oldest_programs_make_room(started, tmp_path, monkeypatch):
    start, traces = started
    start("old")(1.0)
    (old,) = tmp_path.iterdir()
    os.utime(old, (0, 0))
    monkeypatch.setattr(kept, "_MOST_BYTES", 1.5 * old.stat().st_size)
    start("new")(1.0), start("new")(1.0)
    assert not old.exists() and len(traces) == 2


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="programs are kept for the CPU only")
@pytest.mark.parametrize("line", ["solve three-state", pytest.param("bound queue", marks=pytest.mark.slow)])
def test_a_second_command_gives_the_same_from_what_the_first_kept(tmp_path, line):
    """The third finds JAX's own cache full and ours empty, as after an upgrade. The search in a queue calls LAPACK."""

    def run():
        command = [sys.executable, "-m", "jaxrl_bounds", *line.split(), "--json"]
        output = subprocess.check_output(command, env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)})
        return output, {file: file.stat().st_ino for file in tmp_path.glob("programs/*")}

    first = run()
    assert first[1] and run() == first
    for file in first[1]:
        file.unlink()
    assert run()[0] == run()[0] == first[0]
