"""What the work knows of where it is done."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

IMAGES_PER_SHARD = 256


class Spread(Protocol):
    """Like `map`: lazy, and in order.

    The function, the items and the results may be pickled. A call may be killed and repeated, or
    even run twice at once, so each file that it writes must appear whole or not at all.
    """

    def __call__[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], /
    ) -> Iterator[Result]: ...


def in_turn[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """In this process. Each piece of work has threads of its own."""
    return map(function, items)


def in_shards[Image, Result](
    spread: Spread,
    function: Callable[[tuple[Image, ...]], Iterable[Result]],
    images: Iterable[Image],
) -> Iterator[Result]:
    """For a function that gives a result for each image of a shard."""
    shards = itertools.batched(images, IMAGES_PER_SHARD)
    return itertools.chain.from_iterable(spread(function, shards))
