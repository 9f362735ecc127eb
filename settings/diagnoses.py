"""What a recipe may ask for where labels are diagnoses."""

from histoline.common.errors import InputError
from histoline.settings.recipe import Recipe

WHERE = "where labels are diagnoses"
# Settings that then do nothing, and why.
IDLE = {
    "model.refit": f"{WHERE}: the model is the mean of five folds",
    "model.fast_agreement": f"{WHERE}: every tile goes through the whole ensemble",
    "split.by": f"{WHERE}: a slide's or a patient's tiles stay together",
}


def require_frozen_features(recipe: Recipe) -> None:
    if recipe.trains_on_images:
        raise InputError(
            f"The members cannot be trained {WHERE}: attention learns from their stored features. "
            "Use a preset with frozen members, such as default or accurate."
        )
    if recipe.head != "linear":
        raise InputError(f"model.head={recipe.model.head} cannot be used {WHERE}. Leave it out.")
