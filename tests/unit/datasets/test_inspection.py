"""Many images are checked in processes, and few in threads."""

from histoline.common.parallel import THREADS
from histoline.datasets import inspection
from histoline.datasets.inventory import LeftOut
from support import listed, noise


def test_processes_find_what_threads_do(tmp_path, monkeypatch):
    for number in range(70):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        noise(number).save(folder / f"{number}.png")
    (tmp_path / "a" / "broken.png").write_bytes(b"no image")
    listings = listed(tmp_path)
    in_threads = inspection.inspect_all(listings)
    assert [each.path for each in in_threads if isinstance(each, LeftOut)] == ["a/broken.png"]
    monkeypatch.setattr(inspection, "LEAST_FOR_PROCESSES", len(listings))
    monkeypatch.setattr(inspection, "THREADS", max(2, THREADS))
    monkeypatch.delattr(inspection, "map_in_threads")
    assert inspection.inspect_all(listings) == in_threads
