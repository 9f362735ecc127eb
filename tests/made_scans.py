"""Writes slides in two formats that are unlike a plain pyramid: DICOM, and Leica's with bounds."""

import struct

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

LEICA = "http://www.leica-microsystems.com/scn/2010/10/01"


def write_dicom(folder, pixels, microns=0.5, steps=(1, 4), tile=256):
    """A series with a file for each level, uncompressed. Returns the files, the full size first."""
    folder.mkdir(parents=True, exist_ok=True)
    series, files = uid.generate_uid(), []
    for step in steps:
        level = np.asarray(Image.fromarray(np.asarray(pixels)).reduce(step))
        data = _frames(level, tile)
        data.ImageType = (
            ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
            if step == 1
            else ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED"]
        )
        data.SOPClassUID = uid.VLWholeSlideMicroscopyImageStorage
        data.SeriesInstanceUID, data.SOPInstanceUID = series, uid.generate_uid()
        measures = _item(PixelSpacing=[f"{microns * step / 1000:.8f}"] * 2)
        data.SharedFunctionalGroupsSequence = [_item(PixelMeasuresSequence=[measures])]
        data.file_meta = FileMetaDataset(_item(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
        files.append(folder / f"{folder.name}-{step}.dcm")
        data.save_as(files[-1], enforce_file_format=True)
    return files


def _frames(level, tile):
    height, width = level.shape[:2]
    padded = np.pad(level, [(0, -height % tile), (0, -width % tile), (0, 0)], constant_values=255)
    frames = padded.reshape(len(padded) // tile, tile, -1, tile, 3).swapaxes(1, 2)
    return _item(
        Modality="SM",
        DimensionOrganizationType="TILED_FULL",
        TotalPixelMatrixRows=height,
        TotalPixelMatrixColumns=width,
        TotalPixelMatrixFocalPlanes=1,
        NumberOfFrames=frames.shape[0] * frames.shape[1],
        Rows=tile,
        Columns=tile,
        SamplesPerPixel=3,
        PhotometricInterpretation="RGB",
        PlanarConfiguration=0,
        PixelRepresentation=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelData=frames.tobytes(),
    )


def _item(**values):
    item = Dataset()
    item.update(values)
    return item


def write_leica(file, pixels, corner, microns=0.5, steps=(1, 4)):
    """The pixels are the scanned part, which lies at `corner` on a larger slide."""
    levels = [np.asarray(Image.fromarray(np.asarray(pixels)).reduce(step)) for step in steps]
    (height, width), (left, top) = levels[0].shape[:2], corner

    def nanometres(name, across, down):
        return f'{name}X="{across * microns * 1000:.0f}" {name}Y="{down * microns * 1000:.0f}"'

    dimensions = "".join(
        f'<dimension sizeX="{each.shape[1]}" sizeY="{each.shape[0]}" r="{n}" ifd="{n}"/>'
        for n, each in enumerate(levels)
    )
    description = (
        f'<?xml version="1.0"?><scn xmlns="{LEICA}">'
        f"<collection {nanometres('size', width + 2 * left, height + 2 * top)}><image>"
        f'<pixels sizeX="{width}" sizeY="{height}">{dimensions}</pixels>'
        f"<view {nanometres('size', width, height)} {nanometres('offset', left, top)}/>"
        "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>"
        "<illuminationSettings><illuminationSource>brightfield</illuminationSource>"
        "</illuminationSettings></scanSettings></image></collection></scn>"
    )
    with tifffile.TiffWriter(file, bigtiff=True) as writer:
        for step, level in zip(steps, levels, strict=True):
            scale = {"resolution": (1e4 / microns / step,) * 2, "resolutionunit": "CENTIMETER"}
            writer.write(level, tile=(256, 256), description=description, metadata=None, **scale)
    return file


def write_mirax(file, pixels, microns=0.5, side=48):
    """One level of PNG tiles, in the folder beside `file`."""
    rows, columns = (length // side for length in pixels.shape[:2])
    data, entries = b"", b""
    for index, (row, column) in enumerate(np.ndindex(rows, columns)):
        tile = imagecodecs.png_encode(pixels[row * side :, column * side :][:side, :side].copy())
        entries += struct.pack("<4i", index, len(data), len(tile), 0)
        data += tile
    start = len(heading := b"01.02made") + 8
    # Each link leads to the next: the table of levels, an empty page, and the page of tiles.
    links = struct.pack("<7i", start, start, start + 4, 0, start + 12, rows * columns, 0)
    sections = {
        "GENERAL": f"SLIDE_VERSION=01.03,SLIDE_ID=made,OBJECTIVE_MAGNIFICATION=20,"
        f"IMAGENUMBER_X={columns},IMAGENUMBER_Y={rows},CameraImageDivisionsPerSide=1",
        "HIERARCHICAL": "HIER_COUNT=1,NONHIER_COUNT=0,INDEXFILE=Index.dat,"
        "HIER_0_NAME=Slide zoom level,HIER_0_COUNT=1,HIER_0_VAL_0_SECTION=LEVEL",
        "DATAFILE": "FILE_COUNT=1,FILE_0=Data0000.dat",
        "LEVEL": "OVERLAP_X=0,OVERLAP_Y=0,IMAGE_FORMAT=PNG,IMAGE_CONCAT_FACTOR=0,"
        f"MICROMETER_PER_PIXEL_X={microns},MICROMETER_PER_PIXEL_Y={microns},"
        f"IMAGE_FILL_COLOR_BGR=16777215,DIGITIZER_WIDTH={side},DIGITIZER_HEIGHT={side}",
    }
    (folder := file.with_suffix("")).mkdir(parents=True)
    text = "".join(f"[{name}],{keys}," for name, keys in sections.items())
    (folder / "Slidedat.ini").write_text(text.replace(",", "\n"))
    (folder / "Index.dat").write_bytes(heading + links + entries)
    (folder / "Data0000.dat").write_bytes(data)
    file.write_bytes(b"a preview")
    return file
