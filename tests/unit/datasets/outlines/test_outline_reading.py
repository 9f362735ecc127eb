"""Each program's files: what is a region, what is its class, and what is refused."""

import gzip
import json
import math

import numpy as np
import pytest
import shapely
from shapely import box

from histoline.common.errors import InputError
from histoline.datasets.outlines import reading
from histoline.datasets.outlines.overlaps import class_shapes
from histoline.datasets.outlines.reading import read_as_drawn, read_outlines
from made_outlines import FORMATS, feature, write_outlines

SQUARE = box(0, 0, 100, 100)
REGIONS = [
    ("stroma", box(0, 0, 900, 900) - box(100, 100, 500, 500)),
    ("stroma", box(200, 200, 300, 300)),  # An island in the hole.
    ("tumeur é", shapely.Polygon([(1000.5, 0), (1400, 20.25), (1100, 700)])),
]


@pytest.fixture
def read(tmp_path):
    def read(content, reader=read_as_drawn, **options):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (file := tmp_path / "slide.xml").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return reader(str(file), **options)

    return read


def areas(outlines):
    return {label: round(shape.area) for label, shape in class_shapes(outlines).items()}


def named(shape, label, **properties):
    return feature(shape, classification={"name": label}, **properties)


def asap(*annotations):
    return f"<ASAP_Annotations><Annotations>{''.join(annotations)}</Annotations></ASAP_Annotations>"


def annotation(group, points, kind="Polygon", name="Annotation 0"):
    lines = [f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, (x, y) in enumerate(points)]
    return (
        f'<Annotation Name="{name}" Type="{kind}" PartOfGroup="{group}" Color="#F4FA58">'
        f"<Coordinates>{''.join(sorted(lines, key=lambda line: line[::-1]))}</Coordinates>"
        "</Annotation>"
    )


def layer(*regions, name="", attribute='Name="Description" Value=""'):
    return (
        f'<Annotation Name="{name}" LineColor="65535"><Attributes><Attribute {attribute}/>'
        f"</Attributes><Regions>{''.join(regions)}</Regions></Annotation>"
    )


def region(points, kind=0, vertex="Vertex", inside="", **attributes):
    words = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    vertices = "".join(f'<{vertex} X="{x}" Y="{y}"/>' for x, y in points)
    return f'<Region Type="{kind}" {words}>{inside}<Vertices>{vertices}</Vertices></Region>'


def layers(*each):
    return f"<Annotations>{''.join(each)}</Annotations>"


def corners(*bounds):
    return box(*bounds).exterior.coords[:-1]


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_gives_back_the_regions_with_holes_and_islands(tmp_path, form):
    outlines = read_outlines(str(write_outlines(tmp_path / "slide.svs", REGIONS, form)))
    assert outlines.program.lower() == form.removeprefix("old_")
    assert outlines.classes == ["stroma", "tumeur é"]
    for found, (label, shape) in zip(outlines.regions, REGIONS, strict=True):
        assert (found.label, found.shape.equals(shape)) == (label, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", ["qupath", "halo"])
def test_a_file_saved_by_windows_is_the_same(read, form, encoding):
    text = FORMATS[form][0](REGIONS)
    assert areas(read(text.replace("\n", "\r\n").encode(encoding))) == areas(read(text))


def test_the_real_slide_has_the_same_regions_in_both_formats(shared):
    stem = shared / "annotations" / "TCGA-EJ-5519-01Z-00-DX1"
    qupath, aperio = (class_shapes(read_as_drawn(f"{stem}.{end}")) for end in ("json", "xml"))
    pairs = {"Tumor": "CaP", "Negative": "unnamed_red", "Other": "unnamed_cyan"}
    assert (set(qupath), set(aperio)) == (set(pairs), set(pairs.values()))
    for one, other in pairs.items():
        assert (qupath[one] ^ aperio[other]).area < 1e-4 * aperio[other].area
    # The area that ImageScope itself recorded.
    assert aperio["unnamed_red"].area == pytest.approx(1064952.4, abs=1)


@pytest.mark.parametrize(
    ("name", "program", "count", "first"),
    [
        ("qupath05.geojson", "QuPath", 3, "UT"),
        ("asap_example.xml", "ASAP", 1, "healthy glands"),
        ("HaloMultilayerTest.annotations", "HALO", 13, "TP1"),
    ],
)
def test_the_other_real_files(shared, name, program, count, first):
    found = read_outlines(str(shared / "annotations" / name))
    assert (found.program, len(found.regions), found.regions[0].label) == (program, count, first)


def test_geojson_may_be_one_feature_a_collection_of_geometries_or_a_hierarchy(read):
    parts = shapely.MultiPolygon([SQUARE, box(200, 0, 210, 10)])
    both = shapely.GeometryCollection([parts, shapely.LineString([(0, 0), (900, 9)])])
    assert areas(read(named(both, "a"))) == {"a": 10_100}
    children = [named(box(0, 0, 10, 10), "b")]
    core = feature(box(0, 0, 500, 500), objectType="tmaCore")
    assert areas(read([core, named(SQUARE, "a", childObjects=children)])) == {"a": 9900, "b": 100}


@pytest.mark.parametrize(
    "kind", [{"objectType": "cell"}, {"object_type": "detection"}, {"id": "PathTileObject"}]
)
def test_detections_count_only_where_they_are_all_there_is(read, kind):
    detection = named(box(0, 0, 10, 10), "cell", **kind) | kind
    assert areas(read([named(SQUARE, "a"), detection])) == {"a": 10_000}
    assert areas(read([named(SQUARE, "Region*"), detection])) == {"cell": 100}


@pytest.mark.parametrize(
    ("properties", "label"),
    [
        ({"classification": {"names": ["Tumor", "Positive"]}}, "Tumor: Positive"),
        ({"classification": " Tumor ", "name": "look here"}, "Tumor"),
        ({"classification": None, "name": "UT"}, "UT"),
        ({"classification": {"name": "Ignore*"}}, None),
        ({"color": [255, 0, 0]}, "unnamed_red"),
        ({}, "unnamed"),
    ],
)
def test_a_class_in_qupath(read, properties, label):
    assert read(feature(SQUARE, **properties)).regions[0].label == label


def test_classes_that_differ_by_case_are_one(read):
    assert read([named(SQUARE, "Tumor"), named(SQUARE, "tumor")]).classes == ["Tumor"]


def test_a_ring_that_crosses_itself_keeps_all_that_it_encloses(read):
    bow = [(0, 0), (100, 100), (100, 0), (0, 100)]
    twice_round = [*corners(0, 0, 100, 100), (100, 0), *corners(20, 20, 80, 80), (80, 20)]
    found = read(asap(annotation("bow", bow), annotation("loop", twice_round))).regions
    assert [round(each.shape.area) for each in found] == [5000, 10_000]


@pytest.mark.parametrize("groups", [("_0", "_1", "_2"), ("Tumor", "Tumor", "Exclusion")])
def test_camelyons_groups(read, groups):
    shapes = corners(0, 0, 100, 100), corners(200, 0, 210, 10), corners(10, 10, 30, 30)
    assert areas(read(asap(*map(annotation, groups, shapes)))) == {"Tumor": 9700}


def test_asaps_shapes(read):
    angles = np.arange(12) * math.pi / 6
    circle = 500 + 100 * np.column_stack([np.cos(angles), np.sin(angles)])
    found = read(
        asap(
            annotation("spline", circle, "Spline"),
            annotation("None", corners(0, 0, 10, 20), "Rectangle", name="by name"),
            annotation("commas", [("20,5", 0), ("30,5", 0), ("30,5", 10)]),
            annotation("dots", corners(0, 0, 90, 90), "PointSet"),
            annotation("None", [(5, 5)], "Dot"),
        )
    )
    # Straight lines between the spline's points would give 30,000.
    round_area = pytest.approx(math.pi * 100**2, rel=0.005)
    assert areas(found) == {"spline": round_area, "by name": 200, "commas": 50}


@pytest.mark.parametrize(
    ("vertex", "kinds"), [("Vertex", (1, 2, 3, 4)), ("V", ("Rectangle", "Ellipse", "Pin", "Ruler"))]
)
def test_the_shapes_of_imagescope_and_halo(read, vertex, kinds):
    drawn = [region([(200, 300), (0, 200)], kind, vertex) for kind in kinds]
    rectangle, ellipse = (each.shape for each in read(layers(layer(*drawn))).regions)
    assert rectangle.equals(box(0, 200, 200, 300))
    assert ellipse.bounds == rectangle.bounds
    assert ellipse.area == pytest.approx(math.pi * 100 * 50, rel=1e-4)


@pytest.mark.parametrize(
    ("of_region", "of_layer", "label"),
    [
        ({"Text": "necrosis"}, {"name": "tumour"}, "necrosis"),
        ({"inside": '<Attributes><Attribute Value="Benign"/></Attributes>'}, {}, "Benign"),
        ({"inside": '<Attributes><Attribute Value="0.52"/></Attributes>'}, {"name": "a"}, "a"),
        ({}, {"attribute": 'Name="Description" Value="tumour"'}, "tumour"),
        ({}, {"name": "Layer 2"}, "unnamed_yellow"),
    ],
)
def test_a_class_in_imagescope(read, of_region, of_layer, label):
    content = layers(layer(region(corners(0, 0, 9, 9), **of_region), **of_layer))
    assert read(content).classes == [label]


def test_a_negative_region_cuts_its_own_layer_or_else_the_others(read):
    whole, cut = region(corners(0, 0, 100, 100)), region(corners(0, 0, 50, 50), NegativeROA=1)
    found = read(layers(layer(whole, cut, name="a"), layer(whole, name="b")))
    assert [each.shape.area for each in found.regions] == [7500, 10_000]
    assert areas(read(layers(layer(whole, name="a"), layer(cut)))) == {"a": 7500}


def test_a_thin_ring_is_no_island_in_its_own_hole(read):
    ring = SQUARE - box(1, 1, 99, 99)
    assert areas(read(FORMATS["halo"][0]([("a", ring)]))) == {"a": ring.area}


def test_unnamed_regions_are_refused_until_they_are_mapped(read):
    content = asap(annotation("None", corners(0, 0, 100, 60)), annotation("a", corners(0, 0, 9, 9)))
    with pytest.raises(InputError) as refusal:
        read(content, read_outlines)
    assert '"Annotation 0" (unnamed_f4fa58, around x=50, y=30)' in str(refusal.value)
    assert "--set data.label_map.unnamed_f4fa58=CLASS" in str(refusal.value)
    for target in "a", None:
        assert read(content, read_outlines, label_map={"Unnamed_F4FA58": target}).regions


@pytest.mark.parametrize("content", ["[]", asap(), layers(layer())])
def test_a_file_may_have_no_regions(read, content):
    assert read(content, read_outlines).classes == []


def ring_of(*points):
    return {"type": "Polygon", "coordinates": [list(points)]}


SCRIBBLE = np.random.default_rng(0).uniform(0, 1000, (5000, 2)).tolist()
REFUSED = {
    "is empty": " \n",
    "is compressed": gzip.compress(b"[]"),
    "QuPath's own data": b"\xac\xed\0\5",
    "not GeoJSON": {"positive": []},
    "JSON is damaged or cut short": FORMATS["qupath"][0](REGIONS)[:-9],
    "JSON is damaged": "[" * 100_000,
    "JSON is dam": "[" * 2000 + "]" * 2000,
    "it is not QuPath": layers(annotation("a", corners(0, 0, 9, 9))),
    "not UTF-8": b'[{"name": "\xe9"}]',
    "XML is damaged.*line": FORMATS["asap"][0](REGIONS)[:-9],
    "has a DOCTYPE": '<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>',
    "not QuPath's GeoJSON, or": "<annotations><ndpviewstate/></annotations>",
    "only points and lines": named(shapely.Point(1, 2), "a"),
    "object 1: its coordinates": ring_of([1, 2], [3], [4, 5]),
    "object 1: one of its coordinates": ring_of([1, 2], [3, None], [4, 5]),
    "object 1: its geometry": {"geometry": {"type": "Circle"}},
    "not in order": ring_of(*SCRIBBLE),
    "layer 1, region 1: its coordinates": layers(layer(region([(1, "x")]))),
    "Blob, is not one of ASAP's": asap(annotation("a", corners(0, 0, 9, 9), "Blob")),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(read, cause):
    with pytest.raises(InputError, match=rf"slide\.xml: .*{cause}"):
        read(REFUSED[cause])


def test_a_file_past_the_limit_is_not_parsed(read, monkeypatch):
    monkeypatch.setattr(reading, "MOST_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read("[" * 11)
