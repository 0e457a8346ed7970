"""The radial position of each bin in the nucleus, from a fitted population."""

from genome3d._models.radial.profile import (
    Centromeres,
    RadialProfile,
    RadialTrack,
    estimate_radial_profile,
)

__all__ = ["Centromeres", "RadialProfile", "RadialTrack", "estimate_radial_profile"]
