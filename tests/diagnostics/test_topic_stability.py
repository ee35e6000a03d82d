import numpy as np
import pytest

from stickbreak.diagnostics.topic_stability import LOG_LIKELIHOOD, check_chains

NOISE = np.random.default_rng(0).normal(size=(4, 300))
LEVELS = 50 * np.arange(4)[:, None]
CLIMB = np.linspace(0, 1, 300)


@pytest.mark.parametrize(
    ("trace", "tokens", "method", "status", "words"),
    [
        (NOISE, 10, "gibbs", "ok", "agree and mix"),
        (NOISE + LEVELS, 10, "gibbs", "multimodal", "settled"),
        (NOISE + LEVELS, 10, "nuts", "multimodal", "settled"),
        (NOISE.cumsum(axis=1), 10**5, "gibbs", "multimodal", "settled"),
        (NOISE.cumsum(axis=1), 10**5, "nuts", "failed", "NUTS mixes badly"),
        (NOISE.cumsum(axis=1), 10, "gibbs", "failed", "Run longer"),
        (NOISE.repeat(10, axis=1)[:, :300], 10**4, "gibbs", "failed", "Run longer"),
        (NOISE.cumsum(axis=1)[:1], 10**5, "gibbs", "failed", "use chains=4"),
        (NOISE + 10**4 * CLIMB, 10**5, "gibbs", "failed", "still improving"),
        ((NOISE + LEVELS)[:, :20], 10**5, "gibbs", "failed", "Run longer"),
        (NOISE * [[1], [1], [1], [0]] + LEVELS, 10**5, "gibbs", "failed", "disagree"),
    ],
)
def test_verdict_on_chains(trace, tokens, method, status, words):
    check = check_chains({LOG_LIKELIHOOD: trace}, tokens, method, same_topics=True)
    assert check.status == status
    assert words in " ".join(finding.message for finding in check.findings)
