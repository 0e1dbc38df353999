"""A cache that is damaged or full."""

from hypothesis import given, settings
from hypothesis import strategies as st

from retrieval.cache import Cache


def filled(cache, numbers):
    """Those that had to be computed."""
    computed = []

    def compute(missing):
        computed.extend(missing)
        return [b"%d," % n * 20 * n for n in missing]

    values = cache.fill(numbers, str, compute, chunk=16, description="")
    assert values == [b"%d," % n * 20 * n for n in numbers]
    return computed


@settings(max_examples=150)
@given(st.integers(0, 200) | st.integers(0, 2**17), st.binary(max_size=64), st.booleans())
def test_a_damaged_cache_is_rebuilt(tmp_path, start, damage, is_cut):
    (path := tmp_path / "cache.sqlite").unlink(missing_ok=True)
    filled(Cache(path), range(1, 60))
    content = path.read_bytes()
    start %= len(content)
    path.write_bytes(content[:start] + damage + content[start + len(damage) :] * (not is_cut))
    for _ in range(3):
        filled(Cache(path), range(1, 60))
    assert filled(Cache(path), range(1, 60)) == []


def test_the_oldest_entries_make_way(tmp_path):
    cache = Cache(tmp_path / "cache.sqlite", most_entries=20)
    filled(cache, range(1, 51))
    assert filled(cache, range(31, 51)) == []
    assert filled(cache, [30]) == [30]
