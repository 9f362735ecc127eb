"""What a class's name suggests. That orders regions and chooses colours, and decides no call."""

import re

HARMLESS = re.compile(
    r"normal(?<!abnormal)|benign|negative|healthy|empty|background|\bno[nt]?[\W_]"
)
HARMFUL = re.compile(r"tumou?r|\btum\b|cancer|carcinoma|malignan|metasta|invasive|lesion|positive")


def suspicion_of(name: str) -> int:
    """From 0 for a harmless name to 2 for a harmful one."""
    return 0 if HARMLESS.search(name.casefold()) else 1 + bool(HARMFUL.search(name.casefold()))
