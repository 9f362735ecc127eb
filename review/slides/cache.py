"""Keeps what was made last, up to a size."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable


class Cache[Value]:
    """Threads that want the same value wait for the one that makes it."""

    def __init__(self, limit: int, size_of: Callable[[Value], int] = lambda _: 1) -> None:
        self._limit, self._size_of, self.size = limit, size_of, 0
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._makers = weakref.WeakValueDictionary[Hashable, threading.Lock]()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            maker = self._makers.setdefault(key, threading.Lock())
        with maker:
            with self._lock:
                if key in self._values:
                    self._values.move_to_end(key)
                    return self._values[key]
            return self._keep(key, make())

    def _keep(self, key: Hashable, value: Value) -> Value:
        with self._lock:
            self._values[key] = value
            self.size += self._size_of(value)
            while self.size > self._limit and len(self._values) > 1:
                self.size -= self._size_of(self._values.popitem(last=False)[1])
        return value
