from stickbreak.processes import compiled


def test_a_cached_kernel_is_dropped_when_the_sources_that_it_may_call_change(monkeypatch):
    def double(x):
        return 2 * x

    def cache_hits(sources):
        monkeypatch.setattr(compiled, "_shared_sources", lambda: sources)
        function = compiled.kernel(double)
        assert function(2) == 4
        return sum(function.stats.cache_hits.values())

    cache_hits(b"old")
    assert (cache_hits(b"old"), cache_hits(b"new")) == (1, 0)
