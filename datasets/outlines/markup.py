"""What the XML formats share: safe parsing, and points as attributes."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from histoline.common.errors import InputError
from histoline.datasets.outlines.shapes import Points, as_points


def parse_xml(data: bytes) -> Element:
    try:
        return ElementTree.fromstring(data, forbid_dtd=True)
    except DefusedXmlException as error:
        raise InputError("it has a DOCTYPE, which no file of outlines needs") from error
    except (LookupError, ParseError, ValueError) as error:
        raise InputError(
            f"its XML is damaged, cut short or not in UTF-8 ({error}). Save it again"
        ) from error


def points_of(vertices: Iterable[Element]) -> Points:
    """ASAP writes a decimal comma where the computer's language has one."""
    return as_points([[each.get(axis, "").replace(",", ".") for axis in "XY"] for each in vertices])
