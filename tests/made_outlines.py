"""Writes regions, as (class, shapely polygon) pairs, the way each program saves its outlines."""

import json
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import shapely


def qupath(regions):
    features = [
        feature(shape, objectType="annotation", classification={"name": label, "color": [9, 9, 9]})
        for label, shape in regions
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def old_qupath(regions):
    features = [
        feature(shape, classification={"name": label, "colorRGB": -1}, measurements=[])
        for label, shape in regions
    ]
    return json.dumps([each | {"id": "PathAnnotationObject"} for each in features], indent=2)


def feature(shape, **properties):
    geometry = shapely.geometry.mapping(shape)
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def asap(regions):
    """ASAP has no holes. Its users draw them in a group of exclusions."""
    root = Element("ASAP_Annotations")
    drawn, groups = SubElement(root, "Annotations"), SubElement(root, "AnnotationGroups")
    for number, (label, is_hole, points) in enumerate(_rings(regions)):
        group = "Exclusion" if is_hole else label
        one = SubElement(
            drawn, "Annotation", Name=f"Annotation {number}", Type="Polygon", PartOfGroup=group
        )
        coordinates = SubElement(one, "Coordinates")
        for order, (x, y) in enumerate(points[:-1]):
            SubElement(coordinates, "Coordinate", Order=str(order), X=str(x), Y=str(y))
    for group in sorted({each.get("PartOfGroup") for each in drawn}):
        SubElement(groups, "Group", Name=group, PartOfGroup="None")
    return _text(root)


def imagescope(regions):
    return _layers(regions, "0", "Vertex")


def halo(regions):
    return _layers(regions, "Polygon", "V")


def _layers(regions, kind, vertex):
    root, layers = Element("Annotations"), {}
    for label, is_hole, points in _rings(regions):
        if label not in layers:
            layers[label] = SubElement(SubElement(root, "Annotation", Name=label), "Regions")
        region = SubElement(layers[label], "Region", Type=kind, NegativeROA=str(int(is_hole)))
        vertices = SubElement(region, "Vertices")
        for x, y in points:
            SubElement(vertices, vertex, X=str(x), Y=str(y))
    return _text(root)


def _rings(regions):
    for label, shape in regions:
        for part in shapely.get_parts(shape):
            for number, ring in enumerate(shapely.get_rings(part)):
                yield label, number > 0, list(ring.coords)


def _text(root):
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode")


FORMATS = {
    "qupath": (qupath, ".geojson"),
    "old_qupath": (old_qupath, ".json"),
    "asap": (asap, ".xml"),
    "imagescope": (imagescope, ".xml"),
    "halo": (halo, ".annotations"),
}


def write_outlines(beside, regions, form="qupath"):
    """Beside a slide, with its stem. Returns the file."""
    write, suffix = FORMATS[form]
    file = beside.with_suffix(suffix)
    file.write_text(write(regions), encoding="utf-8")
    return file
