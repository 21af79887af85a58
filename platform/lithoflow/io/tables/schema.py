"""Recognition of column headers and their units, from tables that each field supplies.

A normalised header is an alias of a quantity, optionally followed by an underscore and a unit:
``sleeve_friction_kpa``. Where a header can be split in several ways, the longest alias wins.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple


@dataclass(frozen=True)
class Quantity:
    """The spellings and units of one kind of column.

    Attributes:
        aliases: Normalised headers without their unit.
        unit_factors: For each normalised unit, the factor that converts it to the internal unit.
            The key ``""`` gives the factor for a header that states no unit.
    """

    aliases: Sequence[str] = ()
    unit_factors: Mapping[str, float] = field(default_factory=dict)


class HeaderMatch(NamedTuple):
    """A recognised header.

    Attributes:
        name: The name of the quantity.
        factor: The factor to the internal unit, or None if the header has no usable unit.
        unit: The text after the alias, or ``""``.
    """

    name: str
    factor: float | None
    unit: str = ""


class SuffixPolicy(Enum):
    """What may follow an alias in a header that is still recognised."""

    QUANTITY_UNIT = auto()
    """Only a unit of that quantity."""

    SCHEMA_UNIT = auto()
    """Any unit in the schema, so that the caller can report a unit of the wrong dimension."""

    ANY = auto()
    """Any words."""


class TableSchema:
    """Maps normalised headers to quantities and unit factors.

    >>> schema = TableSchema({"load": Quantity(["load", "force"], {"n": 1, "kn": 1000})})
    >>> schema.parse_header("force_kn")
    HeaderMatch(name='load', factor=1000, unit='kn')
    >>> schema.parse_header("force")
    HeaderMatch(name='load', factor=None, unit='')
    """

    def __init__(
        self,
        quantities: Mapping[str, Quantity],
        *,
        suffix_policy: SuffixPolicy = SuffixPolicy.QUANTITY_UNIT,
        names_are_headers: bool = False,
        extra_units: Collection[str] = (),
        resolve_stem: Callable[[str, Mapping[str, str]], str | None] | None = None,
    ) -> None:
        """Index the aliases and units.

        Args:
            quantities: The quantities, by name.
            suffix_policy: What may follow an alias.
            names_are_headers: Whether each name, such as ``qc_mpa``, is itself a header whose
                values are in the internal unit.
            extra_units: Units that belong to no quantity, but that ``is_unit`` accepts.
            resolve_stem: Called for a stem (a header without its unit) that is not an alias,
                with the stem and the quantity name of each alias. Returns a name or None.
        """
        self.quantities = quantities
        self._suffix_policy = suffix_policy
        self._resolve_stem = resolve_stem
        self._header_names = frozenset(quantities if names_are_headers else ())

        self._name_by_alias: dict[str, str] = {}
        self._units = set(extra_units)
        for name, quantity in quantities.items():
            self._name_by_alias.update(dict.fromkeys(quantity.aliases, name))
            self._units.update(quantity.unit_factors)

        self._max_unit_words = max(map(_count_words, self._units), default=0)
        self._max_alias_words = max(map(_count_words, [*self._name_by_alias, *quantities]))

    def parse_header(self, header: str) -> HeaderMatch | None:
        """Return the quantity and unit of a normalised header, or None if it is not recognised."""
        if header in self._header_names:
            return HeaderMatch(header, 1)

        for stem, unit in self._split_header(header):
            name = self._find_name(stem)
            if name is None:
                continue
            unit_factors = self.quantities[name].unit_factors
            requires_unit = self._suffix_policy is SuffixPolicy.QUANTITY_UNIT
            if requires_unit and stem != header and unit not in unit_factors:
                continue
            return HeaderMatch(name, unit_factors.get(unit), unit)
        return None

    def is_unit(self, text: str) -> bool:
        """Return whether normalised text is a unit of any quantity, or one of the extra units."""
        return bool(text) and text in self._units

    def list_headers(self, name: str) -> list[str]:
        """List each alias of the quantity ``name`` with each of its units, in table order."""
        quantity = self.quantities[name]
        return [
            f"{alias}_{unit}" if unit else alias
            for alias in quantity.aliases
            for unit in quantity.unit_factors
        ]

    def find_unit_factor(self, name: str, header: str) -> float | None:
        """Return the factor of the unit of ``name`` that ends ``header``, whatever precedes it."""
        for unit, factor in self.quantities[name].unit_factors.items():
            if unit and header.endswith(f"_{unit}"):
                return factor
        return None

    def _split_header(self, header: str) -> Iterator[tuple[str, str]]:
        """Yield each (stem, suffix) that the suffix policy allows, longest stem first."""
        yield header, ""

        words = header.split("_")
        allows_any_suffix = self._suffix_policy is SuffixPolicy.ANY
        max_stem_words = len(words) - 1
        min_stem_words = 1
        if allows_any_suffix:
            max_stem_words = min(max_stem_words, self._max_alias_words)
        else:
            min_stem_words = max(len(words) - self._max_unit_words, 1)

        for word_count in range(max_stem_words, min_stem_words - 1, -1):
            suffix = "_".join(words[word_count:])
            is_allowed = (
                re.fullmatch(r"\w+", suffix) if allows_any_suffix else suffix in self._units
            )
            if is_allowed:
                yield "_".join(words[:word_count]), suffix

    def _find_name(self, stem: str) -> str | None:
        if stem in self._name_by_alias:
            return self._name_by_alias[stem]
        if stem in self._header_names:
            return stem
        if self._resolve_stem is not None:
            return self._resolve_stem(stem, self._name_by_alias)
        return None


def _count_words(text: str) -> int:
    return text.count("_") + 1
