"""Reads the XML of Aperio ImageScope and of HALO, which both keep regions in layers."""

from xml.etree.ElementTree import Element

import shapely

from histoline.common.errors import about
from histoline.datasets.outlines.markup import points_of
from histoline.datasets.outlines.overlaps import without_negatives
from histoline.datasets.outlines.regions import Region, label_from
from histoline.datasets.outlines.shapes import NOTHING, Shape, ellipse, polygon, rectangle

# ImageScope numbers the types, and HALO names them. Any other is drawn by hand.
SHAPES = {"1": rectangle, "rectangle": rectangle, "2": ellipse, "ellipse": ellipse}
NO_AREA = {"3", "4", "arrow", "pin", "ruler"}
# Every new layer in ImageScope has an attribute of this name.
DEFAULT_ATTRIBUTE = "Description"


def has_layers(root: Element) -> bool:
    """Another program's file must not pass for one with nothing drawn in it."""
    is_read = root.find("Annotation/Regions/Region/Vertices") is not None
    return root.tag == "Annotations" and (is_read or root.find(".//*[@X]") is None)


def is_halo(root: Element) -> bool:
    return root.find("Annotation/Regions/Region/Vertices/V") is not None


def read_layers(root: Element) -> list[Region]:
    """A negative region cuts its own layer. One that meets nothing there cuts the others."""
    regions, strays = list[Region](), list[Shape]()
    for number, layer in enumerate(root.findall("Annotation"), start=1):
        drawn, negatives = _read_layer(layer, f"layer {number}")
        regions += without_negatives(drawn, negatives)
        own = shapely.STRtree([region.shape for region in drawn])
        strays += [each for each in negatives if not own.query(each, "intersects").size]
    return without_negatives(regions, strays)


def _read_layer(layer: Element, title: str) -> tuple[list[Region], list[Shape]]:
    regions, negatives = list[Region](), list[Shape]()
    names, colour = _layer_names(layer), _colour(layer)
    for number, region in enumerate(layer.findall("Regions/Region"), start=1):
        with about(name := f"{title}, region {number}"):
            shape = _shape(region)
        if region.get("NegativeROA", "0").lower() in ("1", "true"):
            negatives.append(shape)
        else:
            label = label_from(region.get("Text"), *_values(region), *names, colour=colour)
            regions.append(Region(name, label, shape))
    return regions, negatives


def _shape(region: Element) -> Shape:
    if (kind := region.get("Type", "").lower()) in NO_AREA:
        return NOTHING
    return SHAPES.get(kind, polygon)(points_of(region.findall("Vertices/*")))


def _layer_names(layer: Element) -> list[str]:
    """Some people type the class over the name of the layer's one attribute."""
    headings = [each.get("Name", "") for each in layer.findall("Attributes/Attribute")]
    typed = headings if len(headings) == 1 and headings != [DEFAULT_ATTRIBUTE] else []
    return [layer.get("Name", ""), *_values(layer), *typed]


def _values(element: Element) -> list[str]:
    """Of its attributes, but not those that are measurements."""
    values = (each.get("Value", "") for each in element.findall("Attributes/Attribute"))
    return [value for value in values if value.strip("0123456789.,+-e ")]


def _colour(layer: Element) -> str:
    """The number has red in its lowest byte."""
    number = layer.get("LineColor", "")
    if not (number.isdecimal() and len(number) <= 10):
        return ""
    return (int(number) & 0xFFFFFF).to_bytes(3, "little").hex()
