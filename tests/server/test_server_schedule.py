import asyncio

import pytest

from torchlint.server.schedule import Schedule

pytestmark = pytest.mark.asyncio

FOREVER = 1e6


async def turns():
    for _ in range(5):
        await asyncio.sleep(0)


async def test_the_first_edit_is_linted_at_once_and_the_next_wait_for_a_pause():
    linted = []

    async def lint(uri):
        linted.append(uri)

    schedule = Schedule(lint, pause=FOREVER)
    for _ in range(10):
        schedule.after_edit("a")
        await turns()
    assert linted == ["a"]
    schedule.now("a")
    await schedule.result("a")
    assert linted == ["a", "a"]


async def test_a_cancelled_request_does_not_cancel_the_lint():
    finished = asyncio.Event()

    async def lint(uri):
        await finished.wait()
        return uri

    schedule = Schedule(lint)
    schedule.now("a")
    request = asyncio.ensure_future(schedule.result("a"))
    await turns()
    request.cancel()
    await turns()
    finished.set()
    assert await schedule.result("a") == "a"
