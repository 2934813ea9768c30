import os

from hypothesis import HealthCheck, Phase, settings

# Seeded and quick. HYPOTHESIS_PROFILE=long looks further, at random, and shrinks.
_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile(
    "quick", derandomize=True, max_examples=150, phases=[Phase.explicit, Phase.generate], **_common
)
settings.register_profile("long", max_examples=5000, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
