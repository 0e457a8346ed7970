"""Warnings whose category is defined by scikit-learn."""

import warnings


def warn_not_converged(message: str) -> None:
    """Emit a `ConvergenceWarning`. scikit-learn is slow to import, so it is imported only now."""
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(message, ConvergenceWarning, stacklevel=3)
