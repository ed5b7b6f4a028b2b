import importlib
import pkgutil

import jaxrl_bounds


def test_every_module_imports():
    """With the libraries that they import only when needed. A deprecation in our code is an error."""
    ours = [module.name for module in pkgutil.walk_packages(jaxrl_bounds.__path__, "jaxrl_bounds.")]
    for name in *ours, "flax.nnx", "optax", "h5netcdf", "distributed", "gymnasium":
        if not name.endswith("__main__"):
            importlib.import_module(name)
