"""What the settings may ask for where labels are diagnoses."""

from histoline.common.errors import InputError
from histoline.settings.sections import Sections

WHERE = "where labels are diagnoses"
# Settings that then do nothing, and why.
IDLE = {
    "model.refit": f"{WHERE}: the model is the mean of five folds",
    "model.fast_agreement": f"{WHERE}: every tile goes through the whole ensemble",
}


def require_fit_for_diagnoses(settings: Sections) -> None:
    """A preset may ask for these too, so they are refused whoever set them."""
    if settings.split.by == "image":
        raise InputError(f"split.by=image would cut slides apart {WHERE}. Set split.by=group.")
    if settings.trains_on_images:
        raise InputError(
            f"The members cannot be trained {WHERE}: attention learns from their stored features. "
            "Use a preset with frozen members, such as default or accurate."
        )
    if settings.head != "linear":
        raise InputError(f"model.head={settings.model.head} cannot be used {WHERE}. Leave it out.")
