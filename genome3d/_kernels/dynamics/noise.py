"""Counter-based random numbers: a function of the seed, the conformation, the step and the bead.

So they do not depend on which thread, worker or device computes them. No product exceeds 63 bits.
"""

import numpy as np

from genome3d._kernels.jit import inline

MAX_SEED = 1 << 31  # Exclusive.

_WORD_MASK = 0xFFFFFFFF
_LEVEL_COUNT = 1024  # Each of three variates takes 10 bits of one hash.
_MEAN_LEVEL = np.float32((_LEVEL_COUNT - 1) / 2)
_INVERSE_LEVEL_SD = np.float32(np.sqrt(12 / (_LEVEL_COUNT**2 - 1)))


@inline
def _hash_word(word: int) -> int:
    """Permute the low 32 bits, with the multipliers of Wellons's hash prospector."""
    word &= _WORD_MASK
    word = ((word ^ (word >> 15)) * 0x2C1B3C6D) & _WORD_MASK
    word = ((word ^ (word >> 12)) * 0x297A2D39) & _WORD_MASK
    return word ^ (word >> 15)


@inline
def make_noise_key(seed: int, conformation: int, step: int) -> int:
    """Return the key that all beads of one conformation share in one step."""
    return _hash_word(_hash_word(_hash_word(seed) + conformation) + step)


@inline
def _to_variate(bits: int) -> np.float32:
    return (np.float32(np.int32(bits & (_LEVEL_COUNT - 1))) - _MEAN_LEVEL) * _INVERSE_LEVEL_SD


@inline
def draw_noise(key: int, bead: int) -> tuple[np.float32, np.float32, np.float32]:
    """Return three uniform variates of mean 0 and variance 1."""
    bits = _hash_word(key ^ (bead * 0x61C88647))
    return _to_variate(bits), _to_variate(bits >> 11), _to_variate(bits >> 22)
