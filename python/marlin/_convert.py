"""Between Python's arrays and parcels: `(rows, cols, element, transposed, buffers)`."""

import numbers
import os
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from marlin._errors import Error

Parcel = tuple[int, int, str, bool, list[Any]]


def to_input(role: str, value: Any) -> object:
    """`role` names the value in an error."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        if not -(2**63) <= int(value) < 2**63:
            raise Error(f"{role} does not fit in an Int")
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    try:
        return _sparse_parcel(value) if sp.issparse(value) else _dense_parcel(_as_array(value))
    except (TypeError, ValueError) as error:
        raise Error(f"{role} is not a matrix of real numbers: {error}") from None


def to_argument(role: str, value: Any) -> tuple[object, bool]:
    """Also says whether it is 1-D."""
    if value is None or isinstance(value, dict | set) or callable(value):
        raise Error(f"{role} must be a number, a str, an array, a list or a tuple, but is {type(value).__name__}")
    return to_input(role, value), getattr(value, "ndim", 0) == 1


def to_result(parcel: Parcel, flattens: bool) -> Any:
    matrix = from_output(parcel)
    return matrix[:, 0] if flattens and isinstance(matrix, np.ndarray) and matrix.shape[1] == 1 else matrix


def _as_array(value: Any) -> NDArray[Any]:
    if isinstance(value, np.ma.MaskedArray):
        _element(value.dtype)
        return np.where(np.ma.getmaskarray(value), np.nan, np.ma.getdata(value))
    if type(value).__module__.partition(".")[0] != "pandas":
        return np.asarray(value)
    frame = value if value.ndim == 2 else value.to_frame()
    for column, dtype in frame.dtypes.items():
        if getattr(dtype, "kind", "O") not in "biuf":
            raise TypeError(f"its column `{column}` holds {dtype}")
    # Mixed and nullable columns come out as objects, with pandas's own mark for what is missing.
    array = frame.to_numpy()
    return np.asarray(frame.to_numpy(dtype=float, na_value=np.nan) if array.dtype == object else array)


def _element(dtype: np.dtype[Any]) -> str:
    if dtype.kind not in "biuf":
        raise TypeError(f"it holds {dtype}")
    return "?" if dtype.kind == "b" else "f" if dtype.kind == "f" and dtype.itemsize <= 4 else "d"


def _bytes(array: NDArray[Any], dtype: type) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)


def _dense_parcel(array: NDArray[Any]) -> Parcel:
    element = _element(array.dtype)
    if array.ndim not in (1, 2):
        raise ValueError(f"it has the shape {array.shape}, but a matrix has two dimensions")
    matrix = array[:, None] if array.ndim == 1 else array
    transposed = matrix.flags.f_contiguous and not matrix.flags.c_contiguous
    stored = matrix.T if transposed else matrix
    rows, cols = stored.shape
    return rows, cols, element, transposed, [_bytes(stored, np.float32 if element == "f" else np.float64)]


def _sparse_parcel(matrix: Any) -> Parcel:
    element, transposed = _element(matrix.dtype), matrix.format == "csc"
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    csr = sp.csr_array(matrix.T if transposed else matrix)
    csr.check_format(full_check=True)
    if not (csr.has_canonical_format and csr.data.all()):
        csr = csr.copy()
        csr.sum_duplicates()
        csr.eliminate_zeros()
    is_narrow = csr.shape[1] <= np.iinfo(np.int32).max
    columns = _bytes(csr.indices, np.int32 if is_narrow else np.int64)
    values = _bytes(csr.data, np.float32 if is_narrow and element != "d" else np.float64)
    buffers = [_bytes(csr.indptr, np.int64), columns, values]
    return csr.shape[0], csr.shape[1], element, transposed, buffers


def from_output(value: Any) -> Any:
    if isinstance(value, list):
        return [from_output(item) for item in value]
    if isinstance(value, dict):
        return {name: from_output(item) for name, item in value.items()}
    if not isinstance(value, tuple):
        return value
    rows, cols, element, transposed, buffers = value
    if len(buffers) == 1:
        numbers = np.frombuffer(buffers[0], np.float32 if element == "f" else np.float64).reshape(rows, cols)
        array = numbers != 0 if element == "?" else numbers
        return array.T if transposed else array
    starts, *row_ids = (np.frombuffer(buffer, np.int64) for buffer in buffers[::3])
    narrow_columns, narrow_values = (memoryview(buffer).nbytes == 4 * starts[-1] for buffer in buffers[1:3])
    index = np.int32 if max(rows, cols, starts[-1]) <= np.iinfo(np.int32).max else np.int64
    columns = np.frombuffer(buffers[1], np.int32 if narrow_columns else np.int64).astype(index)
    values = np.frombuffer(buffers[2], np.float32 if narrow_values else np.float64).astype(element)
    if row_ids:
        # Row starts for all of its mostly empty rows might not fit in memory.
        scattered = sp.coo_array((values, (np.repeat(row_ids[0], np.diff(starts)), columns)), shape=(rows, cols))
        return scattered.T if transposed else scattered
    csr = sp.csr_array((values, columns, starts.astype(index)), shape=(rows, cols))
    return csr.T.tocsr() if transposed else csr
