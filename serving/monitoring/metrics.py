"""The findings as Prometheus metrics. Gauges all, since a restart reads the logs anew."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from histoline.serving.monitoring.figures import SEVERAL
from histoline.serving.monitoring.watcher import Findings, VersionFindings

PREFIX = "histoline_monitor_"
# Each one's labels after `model_name`, and its meaning.
GAUGES = {
    "read_timestamp_seconds": ([], "When the logs were last read"),
    "log_files": ([], "Files that were read"),
    "unread_files": ([], "Files or folders that could not be read, or are not logs"),
    "damaged_places": ([], "Places in the logs that could not be read"),
    "left_out_records": ([], "Records that hold no answer of this model"),
    "last_request_timestamp_seconds": (["version"], "Of the last logged request"),
    "version_known": (["version"], "1 if --model or --server gave this version's facts"),
    "images": (["version"], "Logged images in the last window"),
    "screened_images": (["version"], "Those that came with their flags"),
    "uncertainty": (["version"], "Their mean uncertainty"),
    "flag_share": (["version", "flag"], "The share of them with a flag"),
    "usual_flag_share": (["version", "flag"], "That share in the model's held-out images"),
    "class_share": (["version", "class"], "The share of them that was called a class"),
    "usual_class_share": (["version", "class"], "That share in the model's test images"),
    "shift_distance": (["version", "part", "patients"], "From the training data. The limit is 1"),
}

type Sample = tuple[str, list[str], float]


def metrics_text(findings: Findings) -> bytes:
    registry = CollectorRegistry()
    gauges = {
        name: Gauge(PREFIX + name, meaning, ["model_name", *labels], registry=registry)
        for name, (labels, meaning) in GAUGES.items()
    }
    for name, labels, value in _samples(findings):
        gauges[name].labels(findings.model_name, *labels).set(value)
    return generate_latest(registry)


def _samples(findings: Findings) -> Iterator[Sample]:
    yield "read_timestamp_seconds", [], findings.seconds
    yield "log_files", [], findings.files
    yield "unread_files", [], findings.unread_files
    yield "damaged_places", [], findings.damaged
    yield "left_out_records", [], findings.passed_over
    for each in findings.versions:
        version = "unknown" if each.version is None else str(each.version)
        yield from ((name, [version, *labels], value) for name, labels, value in _of_version(each))


def _of_version(found: VersionFindings) -> Iterator[Sample]:
    """A figure that cannot be had is absent, and not zero."""
    now, baseline = found.now, found.baseline
    yield "last_request_timestamp_seconds", [], found.last_seen
    yield "version_known", [], baseline is not None
    yield "images", [], now.tally.images
    if not now.tally.images:
        return
    yield "screened_images", [], now.tally.screened
    if now.uncertainty is not None:
        yield "uncertainty", [], now.uncertainty
    for patients, parts in (1, now.shift.as_one), (SEVERAL, now.shift.as_several):
        yield from (("shift_distance", [part, str(patients)], parts[part]) for part in parts)
    named = {"flag_share": now.flags, "class_share": now.classes}
    if baseline:
        named |= {"usual_flag_share": baseline.flags, "usual_class_share": baseline.classes}
    for name, values in named.items():
        yield from ((name, [label], value) for label, value in values.items())
