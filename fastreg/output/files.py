"""The envelope of a saved file: its format number, its checksum, and numbers as JSON."""

import hashlib
import json
import math
import os
import uuid
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastreg.core.errors import DataError

FORMAT = 2


class Saved(NamedTuple):
    """A file as it was read."""

    version: int
    kind: Any
    content: Any


def write(kind: str, content: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Write beside the file and rename, so that a reader finds the old file or the new one, whole."""
    body = {"fastreg_format": FORMAT, "kind": kind, "content": content}
    text = json.dumps(body | {"sha256": _checksum(body)}, separators=(",", ":"), allow_nan=False)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> Saved:
    """Refuse a file that is truncated, altered or from a newer release."""
    try:
        body = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path} is not whole JSON, so it is truncated or not a saved fit ({error})"
        ) from None
    version = body.get("fastreg_format") if isinstance(body, dict) else None
    if type(version) is not int or version < 1:
        raise DataError(f"{path} was not saved by fastreg: it has no format number")
    if version > FORMAT:
        raise DataError(
            f"{path} has format {version}, from a newer fastreg; this one reads {FORMAT}, so upgrade it"
        )
    if body.pop("sha256", None) != _checksum(body):
        raise DataError(f"{path} has been altered since it was saved: its checksum does not match")
    return Saved(version, body.get("kind"), body.get("content"))


def _checksum(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def dump_number(value: float) -> float | str:
    """JSON has no NaN and no infinity."""
    return value if math.isfinite(value) else str(value)


def dump_array(values: np.ndarray) -> list[Any]:
    flat = values.ravel().tolist()
    return flat if np.isfinite(values).all() else list(map(dump_number, flat))


def load_array(values: list[Any], *shape: int) -> np.ndarray:
    return np.array(values, np.float64).reshape(shape)
