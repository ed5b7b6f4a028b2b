import gc
import os

import jax
import pytest
from hypothesis import HealthCheck, settings

jax.config.update("jax_traceback_in_locations_limit", 0)
gc.set_threshold(100_000, 50, 100)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Most of the tests' time is compilation, so only the slow ones have the compiler's settings that users get."""
    if config.option.markexpr == "slow":
        return
    jax.config.update("jax_disable_most_optimizations", True)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "true"  # in the processes that tests start
    if jax.__version_info__[:2] == (0, 10):  # as `compile_whole` does
        os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_cpu_use_fusion_emitters=false"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """For the processes that tests start, which must not write in the user's."""
    os.environ["JAX_COMPILATION_CACHE_DIR"] = os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def x64():
    """For tests of the caller's own jit, grad and vmap. All others run with JAX's default of float32."""
    with jax.enable_x64(True):
        yield


@pytest.fixture
def optimised():
    """Compile as users do, for tests that run for longer than they compile."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
