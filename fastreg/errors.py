"""The errors and warnings that fastreg raises."""


class DataError(ValueError):
    """The data cannot be used as given. The message names the column, row or argument."""


class FormulaError(ValueError):
    """A formula or a hypothesis cannot be read, or names something that does not exist."""


class SeparationError(ValueError):
    """Some columns predict a binary response perfectly, so no finite estimate exists."""


class ConvergenceError(ValueError):
    """The iteration did not reach the maximum of the likelihood."""


class CollinearityWarning(UserWarning):
    """A column is a linear combination of earlier ones. Its coefficient is NaN."""
