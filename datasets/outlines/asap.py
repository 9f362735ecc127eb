"""Reads ASAP's XML, in which a region's class is its group."""

from xml.etree.ElementTree import Element

from histoline.common.errors import InputError, about
from histoline.datasets.outlines.markup import points_of
from histoline.datasets.outlines.overlaps import without_negatives
from histoline.datasets.outlines.regions import Region, label_from
from histoline.datasets.outlines.shapes import NOTHING, Shape, polygon, rectangle, spline

SHAPES = {"rectangle": rectangle, "spline": spline}
NO_AREA = {"dot", "pointset", "measurement", "none"}
EXCLUSION = "exclusion"
# CAMELYON16's training slides have these groups, and its test slides the names.
CAMELYON = {"_0": "Tumor", "_1": "Tumor", "_2": EXCLUSION}


def read_asap(root: Element) -> list[Region]:
    annotations = root.findall("Annotations/Annotation")
    groups = {each.get("PartOfGroup", "None") for each in annotations}
    renamed = CAMELYON if groups <= {*CAMELYON, "None"} else {}
    regions, negatives = list[Region](), list[Shape]()
    for number, annotation in enumerate(annotations, start=1):
        own, group = annotation.get("Name", ""), annotation.get("PartOfGroup", "")
        with about(name := f"annotation {number}" if not own else f'"{own}"'):
            shape = _shape(annotation)
        given = renamed.get(group, group), "" if own.lstrip("_").isdigit() else own
        label = label_from(*given, colour=annotation.get("Color", ""))
        if label.casefold() == EXCLUSION:
            negatives.append(shape)
        else:
            regions.append(Region(name, label, shape))
    return without_negatives(regions, negatives)


def _shape(annotation: Element) -> Shape:
    if (kind := annotation.get("Type", "polygon").lower()) in NO_AREA:
        return NOTHING
    if kind not in ("polygon", *SHAPES):
        raise InputError(f"its type, {annotation.get('Type')}, is not one of ASAP's")
    vertices = annotation.findall("Coordinates/Coordinate")
    if all(each.get("Order", "").isdecimal() for each in vertices):
        vertices.sort(key=lambda each: float(each.attrib["Order"]))
    return SHAPES.get(kind, polygon)(points_of(vertices))
