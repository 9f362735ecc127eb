"""The cells of a manifest that have a meaning of their own."""

# The column in which a review's manifest keeps each label that it replaced.
FORMER_LABEL = "label_before_review"

NO_FORMER_LABEL = "(unlabelled)"

# In a manifest, the split of a separate test set, which `data.test` would otherwise name.
EXTERNAL = "external"

# What spreadsheets and R write for a missing value.
MISSING = {"", "NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null"}


def as_manifest_cell(text: str | None) -> str | None:
    """The apostrophe keeps a class or a patient named NA from being read as a gap."""
    return f"'{text}" if text and text in MISSING else text
