"""`python -m jaxrl_bounds`."""

import sys

from jaxrl_bounds.cli import main

sys.exit(main())
