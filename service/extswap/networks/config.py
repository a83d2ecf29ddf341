"""Metadata for the fields of network configs."""

from dataclasses import fields
from typing import Any

OMITTED_AT_DEFAULT = {"omitted_at_default": True}
"""Marks a field that a manifest omits while it has its default value.

Configs enter a bundle's fingerprint. Every field that is added to a released config needs this
mark, so that a network which does not use the field keeps its fingerprint when it is saved again.
"""


def get_omitted_fields(config: Any) -> set[str]:
    """The names of the `OMITTED_AT_DEFAULT` fields of `config` that have their default value."""
    return {
        field.name
        for field in fields(config)
        if field.metadata == OMITTED_AT_DEFAULT and getattr(config, field.name) == field.default
    }
