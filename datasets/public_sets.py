"""The public data sets that can be fetched: where each lies, what it holds, and its terms."""

from dataclasses import dataclass
from typing import Literal

from histoline.common.errors import InputError


@dataclass(frozen=True)
class Archive:
    url: str
    size: int
    # MD5 is all that Zenodo publishes.
    algorithm: Literal["md5", "sha256"]
    checksum: str

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


@dataclass(frozen=True)
class PublicSet:
    name: str
    title: str
    archive: Archive
    licence: str
    citation: str
    # The folder inside the archive to give to `histoline run`, and how many images it holds.
    folder: str
    images: int


_CRC_CITATION = "Kather, Halama and Marx, 2018, doi:10.5281/zenodo.1214456"

PUBLIC_SETS = (
    PublicSet(
        name="breakhis",
        title="BreakHis: breast tumours, benign or malignant, at four magnifications",
        archive=Archive(
            url="https://www.inf.ufpr.br/vri/databases/BreaKHis_v1.tar.gz",
            size=4_273_561_758,
            algorithm="sha256",
            checksum="d118014cf8a58f6d1fc4571e55efb523c932c85cfba2fb05627e455fc40bd640",
        ),
        licence="CC BY 4.0 in some places, non-commercial research only in others. "
        "Ask its authors before commercial use.",
        citation="Spanhol, Oliveira, Petitjean and Heutte, IEEE TBME 63(7), 2016, "
        "doi:10.1109/TBME.2015.2496264",
        folder="BreaKHis_v1",
        images=7_909,
    ),
    PublicSet(
        name="kather2016",
        title="Kather 2016: colorectal tiles in eight classes",
        archive=Archive(
            url="https://zenodo.org/records/53169/files/Kather_texture_2016_image_tiles_5000.zip",
            size=258_098_431,
            algorithm="sha256",
            checksum="936d0b95ae0f04f1f7b18a2b7e8c55776c3e887d102f645bcee752d1a6626a32",
        ),
        licence="CC BY 4.0",
        citation="Kather et al., Scientific Reports 6:27988, 2016, doi:10.5281/zenodo.53169",
        folder="Kather_texture_2016_image_tiles_5000",
        images=5_000,
    ),
    PublicSet(
        name="nct-crc",
        title="NCT-CRC-HE-100K: colour-normalised colorectal tiles in nine classes",
        archive=Archive(
            url="https://zenodo.org/records/1214456/files/NCT-CRC-HE-100K.zip",
            size=11_690_284_003,
            algorithm="md5",
            checksum="6fd702d11df6292bc054397ae038a464",
        ),
        licence="CC BY 4.0",
        citation=_CRC_CITATION,
        folder="NCT-CRC-HE-100K",
        images=100_000,
    ),
    PublicSet(
        name="crc-val",
        title="CRC-VAL-HE-7K: the classes of NCT-CRC-HE-100K, from other patients",
        archive=Archive(
            url="https://zenodo.org/records/1214456/files/CRC-VAL-HE-7K.zip",
            size=800_276_929,
            algorithm="md5",
            checksum="2fd1651b4f94ebd818ebf90ad2b6ce06",
        ),
        licence="CC BY 4.0",
        citation=_CRC_CITATION,
        folder="CRC-VAL-HE-7K",
        images=7_180,
    ),
    PublicSet(
        name="bach",
        title="BACH (ICIAR 2018): breast tissue, normal, benign, in situ or invasive",
        archive=Archive(
            url="https://zenodo.org/records/3632035/files/ICIAR2018_BACH_Challenge.zip",
            size=10_419_148_291,
            algorithm="md5",
            checksum="8ae1801334aa943c44627c1eef3631b2",
        ),
        licence="CC BY-NC-ND (no commercial use, no derivatives)",
        citation="Aresta et al., BACH: Grand challenge on breast cancer histology images, "
        "Medical Image Analysis, 2019",
        folder="ICIAR2018_BACH_Challenge/Photos",
        images=400,
    ),
)


def find_set(name: str) -> PublicSet:
    for each in PUBLIC_SETS:
        if each.name == name.lower():
            return each
    choices = ", ".join(each.name for each in PUBLIC_SETS)
    raise InputError(f"There is no public set called {name!r}. Choose from {choices}.")
