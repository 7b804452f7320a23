"""An array that also takes a coefficient's name as an index."""

from typing import Any

import numpy as np

from fastreg.core.errors import suggest


class Named(np.ndarray):
    """A float64 array whose last axis has `names`. Whatever is computed from it is a plain array."""

    __slots__ = ("names",)
    names: tuple[str, ...]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return np.asarray(self)[..., self._position(key)][()]
        if isinstance(key, list) and key and all(isinstance(name, str) for name in key):
            return np.asarray(self)[..., [self._position(name) for name in key]]
        return np.asarray(self)[key]

    def _position(self, name: str) -> int:
        names = getattr(self, "names", ())
        if not names:
            raise KeyError(
                f"a copy or a rearrangement has no names; take [{name!r}] from the fit's own array"
            )
        if name not in names:
            raise KeyError(f"no coefficient is named {name!r}; {suggest(name, names)}")
        return names.index(name)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce__(self) -> Any:
        return named, (np.asarray(self), getattr(self, "names", ()))

    def __copy__(self) -> "Named":
        return named(np.array(self), getattr(self, "names", ()))

    def __deepcopy__(self, memo: Any) -> "Named":
        return self.__copy__()


def named(values: np.ndarray, names: tuple[str, ...]) -> Named:
    """A view of the values that knows their names."""
    view = values.view(Named)
    view.names = names
    return view


def frozen(values: np.ndarray) -> np.ndarray:
    """The array, made read-only because a result keeps it."""
    values.flags.writeable = False
    return values
