"""Commands as users run them: real processes, with the compiler's own settings, twice on one cache."""

import json
import os
import subprocess
import sys

import pytest

slow = pytest.mark.slow


@pytest.fixture
def process(tmp_path):
    own = ("JAX_COMPILATION_CACHE_DIR", "JAX_DISABLE_MOST_OPTIMIZATIONS", "XLA_FLAGS")
    plain = {name: value for name, value in os.environ.items() if name not in own}

    def run(*arguments, **variables):
        variables = plain | {"XDG_CACHE_HOME": str(tmp_path / "cache")} | variables
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0 and "arning" not in done.stderr, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize(
    "line",
    [
        "compare three-state --agents ucrl2 --horizon 100 --seeds 3",
        pytest.param("samples three-state --agents speedy-q-learning --budget 1000 --seeds 3", marks=slow),
        pytest.param("coverage three-state --horizon 50 --seeds 5", marks=slow),
        pytest.param("bound queue", marks=slow),
    ],
)
def test_a_second_run_gives_the_same(process, tmp_path, line):
    first, second = (json.loads(process("-m", "jaxrl_bounds", *line.split(), "--json")) for _ in range(2))
    assert first | {"out": ""} == second | {"out": ""}
    assert sys.platform != "linux" or list(tmp_path.glob("cache/jaxrl_bounds/*/*-cache"))


@slow
def test_the_library_and_the_command_share_a_cache(process, tmp_path):
    shared = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "shared"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    gain = process("-c", "import jaxrl_bounds as jb; print(jb.solve(jb.models.riverswim()).gain)", **shared)
    assert float(gain) == pytest.approx(0.4286224)
    assert "0.7160293" in process("-m", "jaxrl_bounds", "solve", "three-state", **shared)


@slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
def test_a_signal_ends_a_search_with_its_bracket():
    """The command is told to stop as soon as it reports a floor."""
    program = """
import os, signal, sys, time
from jaxrl_bounds import bounds, cli
search = bounds.lower_bound
def stopped(*arguments, progress, **options):
    def report(*so_far):
        progress(*so_far)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(30)
    return search(*arguments, **options, progress=report)
bounds.lower_bound = stopped
cli.main()
"""
    done = subprocess.run([sys.executable, "-c", program, "bound", "queue", "--json"], capture_output=True, text=True)
    result = json.loads(done.stdout)
    assert done.returncode == 143 and result["status"] == "interrupted" and 200 < result["lower"] < 271.58
