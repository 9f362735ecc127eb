"""What `histoline slide` says at its end."""

from collections import Counter

from histoline.common.display import Display
from histoline.common.wording import counted
from histoline.model.export.info import ModelInfo
from histoline.serving.slides.record import SlideRecord
from histoline.serving.slides.summary import note


def call_of(record: SlideRecord) -> str:
    if record.predicted is None:
        return "no call"
    return f"{record.predicted} {record.probabilities[record.predicted]:.1%}"


def show_slide(record: SlideRecord, display: Display) -> None:
    quality, total = record.quality, sum(record.areas.values())
    display.say()
    for name in sorted(record.largest, key=lambda name: -record.areas[name]):
        area, across = record.areas[name], record.largest[name].diameter_mm
        sizes = f"{area:.3g} mm², its largest region {across:.2f} mm across"
        display.say(f"{area / total:7.1%}  {name}  ({sizes})")
    for title, count, kinds in [
        ("Left out", sum(quality.left_out.values()), quality.left_out),
        ("Flagged", quality.flagged, quality.flags),
    ]:
        if count:
            shares = ", ".join(f"{name} {n / quality.tiles:.1%}" for name, n in kinds.items())
            display.say(f"{title}: {count / quality.tiles:.1%} of the tiles ({shares}).", "yellow")
    display.say(record.shift.words, record.shift.style)
    if record.options.fast:
        display.say(f"{quality.deferred:,} of {quality.tiles:,} tiles went to the whole ensemble.")
    if record.predicted is not None:
        display.say(f"The slide is called {call_of(record)}.", "bold")
    if record.largest:
        display.say(record.rule)
    if (remark := note(record)) and (record.predicted is not None or not record.largest):
        display.say(remark, "yellow")


def show_calls(calls: Counter[str | None], info: ModelInfo, display: Display) -> None:
    if calls:
        display.say()
        for label, count in calls.most_common():
            display.say(f"{counted(count, 'slide'):>12}  {label or 'no call'}")
        display.say(info.aggregator.describe(info.classes))
