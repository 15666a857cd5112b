import pytest
import pytest_asyncio

pytest.register_assert_rewrite("editing")

from editing import running  # noqa: E402


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def editor(tmp_path_factory):
    """One server for a module's tests. Each test has its own project, so they share no document."""
    async with running(tmp_path_factory.mktemp("workspace")) as editor:
        yield editor


@pytest.fixture
def uri(project):
    """A file that was never saved, with spaces in its path."""
    return (project.root / "my models" / "a net.py").as_uri()
