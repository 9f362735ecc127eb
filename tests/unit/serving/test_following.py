"""Log files as they are written, rotated and damaged: each whole record is read once."""

import os
import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from histoline.common import tfrecords
from histoline.common.tfrecords import framed
from histoline.serving.monitoring.following import Follower

RECORDS = [bytes([number]) * 300 for number in range(1, 7)]
WHOLE, EACH = b"".join(map(framed, RECORDS)), len(framed(RECORDS[0]))


@pytest.fixture
def log(tmp_path):
    return tmp_path / "a.tfrecord"


@pytest.fixture
def follower(tmp_path):
    return Follower(tmp_path)


def new(follower):
    return [content for content, _ in follower.new_records()]


def append(file, content):
    with file.open("ab") as opened:
        opened.write(content)


@given(cuts=st.lists(st.integers(0, len(WHOLE)), max_size=8))
def test_a_file_may_be_read_at_any_point_of_its_writing(tmp_path_factory, cuts):
    folder = tmp_path_factory.mktemp("logs")
    follower, found, written = Follower(folder), [], 0
    for cut in [*sorted(cuts), len(WHOLE)]:
        append(folder / "a.tfrecord", WHOLE[written:cut])
        found, written = found + new(follower), cut
        assert (len(found), bool(follower.unfinished)) == (cut // EACH, cut % EACH > 0)
    assert (found, follower.damaged) == (RECORDS, 0)


@pytest.mark.parametrize("place", [0, 5, 9, 100, EACH - 1])
@pytest.mark.parametrize("record", [0, 2, 5])
def test_a_flipped_bit_costs_one_record(log, follower, record, place):
    content = bytearray(WHOLE)
    content[record * EACH + place] ^= 1
    log.write_bytes(content)
    assert new(follower) == RECORDS[:record] + RECORDS[record + 1 :]
    append(log, framed(b"later"))
    assert (new(follower), follower.damaged) == ([b"later"], 1)


@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_a_long_stretch_of_nothing_is_passed_quickly(log, follower, filler):
    log.write_bytes(WHOLE + filler * 2_000_000 + WHOLE)
    started = time.process_time()
    assert (new(follower), follower.damaged) == (RECORDS * 2, 1)
    assert time.process_time() - started < 1


def test_a_record_past_the_limit_is_not_loaded(log, follower, monkeypatch):
    monkeypatch.setattr(tfrecords, "LARGEST_RECORD", 1000)
    log.write_bytes(framed(bytes(1001)) + WHOLE)
    assert (new(follower), follower.damaged) == (RECORDS, 1)


def test_a_renamed_file_goes_on_and_its_successor_starts_anew(log, follower):
    log.write_bytes(WHOLE)
    new(follower)
    append(log, framed(b"last"))
    log.rename(log.with_name("a.tfrecord.1"))
    log.write_bytes(framed(b"first") + WHOLE)
    assert sorted(new(follower)) == sorted([b"last", b"first", *RECORDS])
    assert new(follower) == []


def test_a_file_that_is_emptied_or_rewritten_in_place_starts_anew(log, follower):
    for content, expected in (WHOLE, RECORDS), (b"", []), (WHOLE[EACH:], RECORDS[1:]):
        log.write_bytes(content)
        assert new(follower) == expected
    log.write_bytes(WHOLE)
    assert new(follower) == RECORDS


def test_a_file_that_is_cut_back_or_mirrored_is_not_counted_twice(log, follower):
    log.write_bytes(WHOLE)
    new(follower)
    os.truncate(log, 3 * EACH)
    assert new(follower) == []
    append(shutil.copy(log, log.with_name(".copy")), framed(b"more"))
    log.with_name(".copy").replace(log)
    assert new(follower) == [b"more"]


def test_files_may_vanish_in_mid_reading_and_the_folder_may_be_away(tmp_path):
    (folder := tmp_path / "logs" / "pod").mkdir(parents=True)
    for name in "abc":
        (folder / name).write_bytes(framed(name.encode()))
    reading = (follower := Follower(folder.parent)).new_records()
    assert next(reading)[0] == b"a"
    (folder / "b").unlink()
    assert [content for content, _ in reading] == [b"c"]
    folder.parent.rename(tmp_path / "away")
    assert (new(follower), list(follower.passed_over)) == ([], [folder.parent])
    (tmp_path / "away").rename(folder.parent)
    assert (new(follower), follower.files, follower.passed_over) == ([], 2, {})


def test_other_files_are_named_and_a_pipe_is_not_opened(tmp_path, follower):
    (tmp_path / "notes.txt").write_text("not a log, but long enough")
    os.mkfifo(tmp_path / "pipe.tfrecord")
    assert (new(follower), list(follower.passed_over)) == ([], [tmp_path / "notes.txt"])
