from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import DisjointSet

from histoline.common.disjoint_sets import DisjointSets

ITEMS = st.integers(0, 15)


@given(st.lists(st.tuples(ITEMS, ITEMS), min_size=8))
def test_the_sets_are_scipys(pairs):
    named = {item for pair in pairs for item in pair}
    own, scipys = DisjointSets(), DisjointSet(named)
    for pair in pairs:
        own.merge(*pair)
        scipys.merge(*pair)
    assert {item for item in range(16) if item in own} == named
    assert sorted(own.sizes()) == sorted(map(len, scipys.subsets()))
    for item in named:
        assert {other for other in named if own[other] == own[item]} == scipys.subset(item)
