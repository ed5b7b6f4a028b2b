import jax
import numpy as np
import pytest

from jaxrl_bounds.numerics import indexing


@pytest.mark.parametrize("cpu", [True, False])
def test_joined_lays_parts_end_to_end_whatever_they_hold(x64, monkeypatch, cpu):
    monkeypatch.setattr(indexing, "on_cpu", lambda: cpu)
    top = 2**64 - 1
    parts = np.array([[top, 1], [2, 3]], np.uint64), np.zeros(0, np.uint64), np.array([4, 5], np.uint64)
    whole = jax.jit(lambda *parts: indexing.joined(*zip(parts, (6, 1, 2), strict=True)))(*parts)
    assert whole.tolist() == [top, 1, 2, 3, 0, 0, 0, 4, 5]
