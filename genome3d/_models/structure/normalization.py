"""The parameter `normalize` of the single-structure models."""

from genome3d._data.bias_detection import is_raw
from genome3d._data.contacts import ContactMap
from genome3d.preprocessing._bias_evidence import estimate_bias_exponent
from genome3d.preprocessing._prepare import is_prepared, prepare

NORMALIZATIONS = ("auto", "ice", "scn", "none")


def normalize_by_evidence(contacts: ContactMap, normalize: str) -> ContactMap:
    """Apply `prepare`. With "auto", shrink its biases by their evidence, or skip it without any."""
    if normalize == "none" or (normalize == "auto" and is_prepared(contacts)):
        return contacts
    if normalize != "auto":
        return prepare(contacts, normalize)
    exponent = estimate_bias_exponent(contacts)
    if exponent == 0 or not is_raw(contacts):
        return contacts
    prepared = prepare(contacts)
    return prepared if prepared.bias is None else prepared.with_scaling(prepared.bias**exponent)
