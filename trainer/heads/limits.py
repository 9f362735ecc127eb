"""How much data each head can be fitted on."""

from histoline.common.errors import InputError

# In numbers held at once. A support vector machine's vectors go into the SavedModel twice.
MOST_VALUES, MOST_FOR_LINEAR, MOST_FOR_SVC = 10**9, 15 * 10**8, 15 * 10**7
MOST_ROWS_FOR_SVC = 15_000


def check_size(head: str, rows: int, width: int) -> None:
    if head == "linear":  # It streams the rows where they outnumber the features.
        most_rows = rows if width**2 <= MOST_FOR_LINEAR else MOST_FOR_LINEAR // width
    elif head.startswith("svc"):
        most_rows = min(MOST_ROWS_FOR_SVC, MOST_FOR_SVC // width)
    else:
        most_rows = MOST_VALUES // width
    if rows > most_rows:
        raise InputError(
            f"model.head={head} takes at most {most_rows:,} training images with {width:,} "
            f"features, and this run has about {rows:,}, with any static copies. Use fewer members "
            "or copies, or model.stages=last. The linear head takes the most."
        )
