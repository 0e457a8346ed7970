"""Validation of the parameters of models, estimators, transformers and constraints."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

# By the sign of alpha: PASTIS's convention, and 3DMax's.
_ALPHA_DEFINITIONS = {
    -1: "a negative number, as in count ~ distance^alpha",
    1: "a positive number, as in distance = frequency^-alpha",
}
_ALPHA_LIMITS = {-1: (-20.0, -0.1), 1: (0.05, 10.0)}


class ParameterValidationMixin:
    """Each error names the class, the parameter, the expected value and the actual value."""

    def _get_display_name(self) -> str:
        return type(self).__name__

    def _validate(self, name: str, predicate: Callable[[Any], object], expected: str) -> None:
        value = getattr(self, name)
        if not predicate(value):
            raise ValueError(
                f"{self._get_display_name()}'s {name} must be {expected}, not {value!r}."
            )

    def _validate_choice(self, name: str, *choices: object) -> None:
        expected = " or ".join(map(repr, choices))
        self._validate(name, lambda value: np.isscalar(value) and value in choices, expected)

    def _validate_number(self, name: str, minimum: float, allow_auto: bool = False) -> None:
        """Require a finite number from `minimum` up, and an integer if `minimum` is an int."""
        is_integer = isinstance(minimum, int)
        number_type = Integral if is_integer else Real
        expected = f"{'a whole number' if is_integer else 'a number'} of at least {minimum:g}"

        def is_valid(value: object) -> bool:
            if isinstance(value, str):
                return allow_auto and value == "auto"
            return isinstance(value, number_type) and minimum <= float(value) < np.inf

        self._validate(name, is_valid, f"'auto' or {expected}" if allow_auto else expected)

    def _validate_flag(self, name: str) -> bool:
        self._validate_choice(name, False, True)
        return bool(getattr(self, name))

    def _validate_alpha(self, sign: int, name: str = "alpha") -> float:
        """Require an alpha with the `sign` of the method's paper; return the negative exponent."""
        definition = _ALPHA_DEFINITIONS[sign]
        self._validate(name, _is_nonzero_number, definition)
        alpha = float(getattr(self, name))
        prefix = f"{self._get_display_name()}'s {name} must"
        if alpha * sign < 0:
            # The other paper's convention, or a missing sign. The typical Hi-C value comes first.
            candidates = sorted({-1 / alpha, -alpha}, key=lambda value: sign * abs(value))
            suggestions = " or ".join(f"alpha={value:.3g}" for value in candidates)
            raise ValueError(
                f"{prefix} be {definition}, not {alpha:g}. Did you mean {suggestions}?"
            )
        lower, upper = _ALPHA_LIMITS[sign]
        if not lower <= alpha <= upper:
            raise ValueError(f"{prefix} lie between {lower:g} and {upper:g}, not {alpha:g}.")
        return alpha if sign < 0 else -1 / alpha


def _is_nonzero_number(value: object) -> bool:
    return isinstance(value, Real) and bool(np.isfinite(float(value))) and float(value) != 0
