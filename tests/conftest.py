import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("harness")

from harness import Project  # noqa: E402

# The same examples on every run and no time limits, so that a busy machine fails nothing.
settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
# For `pytest --hypothesis-profile=long`: new examples, and many of them.
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, database=None, max_examples=5000, print_blob=True
)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve() / "project")
