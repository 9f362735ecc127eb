"""A recipe keeps the identity under which earlier runs and sweeps stored it."""

import pytest

from histoline.common.digests import short_digest
from histoline.evaluation.selection import recipe_key
from histoline.settings.config import load_config

FIRST = "model.members=b0,b1,b2"


def key(*settings):
    return recipe_key(load_config(overrides=settings))


@pytest.mark.parametrize(
    ("settings", "stored"),
    [
        ([FIRST], "{}"),
        ([FIRST, "model.head=svc"], '{"model":{"head":"svc"}}'),
        (
            ["model.members=b0", "model.depth=3", "training.unfreeze=all", "training.l2=1e-5"],
            '{"model":{"members":["efficientnet_b0"],"depth":3},'
            '"training":{"unfreeze":"all","l2":0.00001}}',
        ),
    ],
)
def test_stored_keys_still_match(settings, stored):
    assert key(*settings) == short_digest(stored)


def test_each_ensemble_has_its_own_key():
    others = FIRST, "model.members=b0,b1", "model.depth=4,5", "model.scale=1"
    assert len({key(), *map(key, others)}) == 5


def test_a_seed_or_an_early_exit_makes_no_other_recipe():
    forest = "model.head=random_forest"
    assert key(forest, "training.seed=7") == key(forest)
    assert key(FIRST, "model.fast_agreement=0.9") == key(FIRST)
