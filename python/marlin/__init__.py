"""Runs scripts in Marlin, a linear-algebra language, over NumPy and SciPy arrays.

>>> import marlin, numpy as np
>>> marlin.run("param X: Matrix\\nval G = X.t * X", inputs={"X": np.eye(2)}, outputs=["G"])["G"].shape
(2, 2)
"""

from marlin._api import Options, explain, run, run_file
from marlin._errors import Error
from marlin._native import VERSION as __version__

__all__ = ["Error", "Options", "__version__", "explain", "run", "run_file"]
