"""What it costs to ingest real tiles from a bucket, at a given latency, against a local folder.

Usage: buckets.py [MILLISECONDS]. It needs SeaweedFS's `weed` on PATH, and shares the cores with it.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from measuring import REAL_DATA, ROOT

from histoline.datasets.ingestion import content_digest
from histoline.datasets.inspection import Inspected, encoded_for_model, inspect_all, map_reading
from histoline.datasets.sources import survey_images
from histoline.settings.data import SourceSettings

sys.path.append(str(ROOT / "tests"))

from bucket_servers import behind_proxy, copy_to, seaweedfs


def ingest(title: str, data: str, cache: Path, proxy: Any) -> None:
    """All that a run reads, but no record is written."""
    start = time.monotonic()
    for _ in range(3):
        survey = survey_images(data, SourceSettings(), cache=cache)
    content_digest(survey, "", cache)
    images = [each.image for each in inspect_all(survey.images) if isinstance(each, Inspected)]
    sum(map(len, map_reading(encoded_for_model, images)))
    seconds, requests = time.monotonic() - start, len(proxy.requests)
    reads = proxy.reads().total()
    print(f"| {title} | {len(images):,} | {requests - reads:,} | {reads:,} | {seconds:.1f} |")


def main(milliseconds: float) -> None:
    folder = REAL_DATA / "kather2016"
    with (
        tempfile.TemporaryDirectory() as scratch,
        seaweedfs(Path(scratch)) as server,
    ):
        url, cache = copy_to(folder, server.new_bucket()), Path(scratch, "downloads")
        with behind_proxy(server) as proxy:
            proxy.latency = milliseconds / 1000
            print("| Data | Images | Listings | Other requests | Seconds |\n|---|---|---|---|---|")
            ingest("a folder", str(folder), cache, proxy)
            ingest("a bucket, new", url, cache, proxy)
            ingest("a bucket, unchanged", url, cache, proxy)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 50)
