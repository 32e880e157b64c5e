"""Runs scripts in Marlin, a linear-algebra language, over NumPy and SciPy arrays.

>>> import marlin, numpy as np
>>> marlin.run("param X: Matrix\\nval G = X.t * X", inputs={"X": np.eye(2)}, outputs=["G"])["G"].shape
(2, 2)
>>> marlin.compile("def slope(x) = grad(x => x^3, x)").slope(2.0)
(8.0, 12.0)
"""

from marlin._api import Options, compile, compile_file, explain, run, run_file
from marlin._errors import Error
from marlin._model import Function, Model
from marlin._native import VERSION as __version__

__all__ = [
    "Error",
    "Function",
    "Model",
    "Options",
    "__version__",
    "compile",
    "compile_file",
    "explain",
    "run",
    "run_file",
]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext marlin` calls. It gives the notebook `%%marlin` cells."""
    from marlin._cells import register

    register(shell)
