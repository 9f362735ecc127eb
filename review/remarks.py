"""What an export says of the verdicts that it did not simply apply."""

DISPUTED = "Not applied, since reviewers disagree"
FOREIGN = "Not applied, since the run has no such class"
NO_PATIENT = "Left out until they have a patient"
NEW_PATIENT = "Taken as new patients. Check that the run has none of them under another id"
TESTED = (
    "Left out, since they belong with the test patients, and a label that was given in sight of "
    "the model's answer would flatter it"
)
NEW_TEST_TILES = (
    "Left out, since they would add tiles to the test split, chosen in sight of the model"
)
UNREAD = "Left out, since their slide could not be read when they were judged. Judge them again"

MOVED = (
    "Left out, since the file has moved or changed. Run `histoline slide` on it where it is now, "
    "and open the review with --slides"
)
CHANGED = "Not applied, since the slide's file has changed since the run"
NO_DIAGNOSIS = "Left out until the slide itself has a verdict, since the run learns from diagnoses"
NO_OUTLINES = (
    "Left out until they have outlines, since data.unoutlined would label all their tissue"
)
SLIDE_VERDICT = "slide_verdict"  # A column.
ONLY_NOTED = (
    f"Their verdict is in the column {SLIDE_VERDICT}, and labels no tile. They need outlines, "
    "unless it is one of data.whole_slide_labels"
)
