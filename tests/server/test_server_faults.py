import asyncio
import os
import signal
from pathlib import Path

import pytest
from editing import FIX_ALL, PATIENCE, running, span, summary
from harness import HOT, SMELLY, linux_only

from torchlint.driver.jobs import Job
from torchlint.driver.workers import Death
from torchlint.files.code import Code
from torchlint.server.worker import file_worker
from torchlint.settings import Settings

pytestmark = pytest.mark.asyncio(loop_scope="module")

# The parser does what a comment in the text says. `wait` holds it until a file is there, and logs that it was reached.
OBEDIENT_PARSER = """
    import os, pathlib, re, signal, time
    import libcst

    parse = libcst.parse_module

    def parse_module(text):
        if "# die" in text:
            os.kill(os.getpid(), signal.SIGKILL)
        if waiting := re.search("# wait (.*)", text):
            pathlib.Path(waiting[1] + ".reached").touch()
            while not os.path.exists(waiting[1]):
                time.sleep(0.01)
        return None if "# raise" in text else parse(text)

    libcst.parse_module = parse_module
"""


async def until(condition):
    async def poll():
        while not condition():
            await asyncio.sleep(0.01)

    await asyncio.wait_for(poll(), PATIENCE)


def state_and_parent(process):
    try:
        state, parent, *_ = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return "Z", 0
    return state, int(parent)


def workers_of(process):
    """With their own workers."""
    children = [int(p) for p in os.listdir("/proc") if p.isdigit() and state_and_parent(p)[1] == process]
    return [worker for child in children for worker in (*workers_of(child), child)]


@pytest.mark.parametrize(
    ("opening", "middle", "closing", "count", "cause"),
    [("", "[", "", 200_000, "nested"), ("'", "a", "'", 50_000_000, "larger"), ("y", ".f()", "", 100_000, "chains")],
)
async def test_text_past_the_limits_gets_one_diagnostic(editor, uri, opening, middle, closing, count, cause):
    [found] = await editor.open(uri, f"import torch\nx = {opening}{middle * count}{closing}\n")
    assert found.code == "TL001" and cause in found.message
    editor.change(uri, SMELLY)
    assert summary(await editor.diagnostics(uri)) == ["5 TL401"]


@linux_only
async def test_a_death_or_a_fault_costs_one_result(project, uri):
    project.sabotage(OBEDIENT_PARSER)
    async with running(project.root, env=project.environment) as editor:
        [found] = await editor.open(uri, SMELLY + "# die\n")
        assert found.code == "TL001" and "died" in found.message
        editor.change(uri, SMELLY + "# raise\n")
        assert await editor.diagnostics(uri) == await editor.save(uri) == []
        [message] = editor.messages("a net.py")
        assert "bug in torchlint" in message
        editor.change(uri, SMELLY)
        assert summary(await editor.diagnostics(uri)) == ["5 TL401"]


@linux_only
async def test_a_worker_that_is_ended_while_idle_costs_nothing(editor, uri):
    await editor.open(uri, SMELLY)
    await editor.settled(uri)
    for worker in workers_of(editor.process.pid):
        os.kill(worker, signal.SIGKILL)
    assert summary(await editor.save(uri)) == ["5 TL401"]
    assert await editor.actions(uri, span(0, 0), only=[FIX_ALL])


async def test_a_job_that_never_ends_is_given_up(project, monkeypatch):
    project.sabotage(OBEDIENT_PARSER)
    monkeypatch.setenv("PYTHONPATH", project.environment["PYTHONPATH"])
    worker = file_worker(seconds_per_job=0.2)
    try:
        job = Job("", Code.script(f"{SMELLY}# wait {project.root / 'never'}\n"), Settings())
        assert await asyncio.wait_for(worker.run(job), PATIENCE) == Death("took more than 0.2 seconds")
    finally:
        worker.stop()


async def test_results_and_actions_for_an_older_text_are_dropped(project, uri):
    project.sabotage(OBEDIENT_PARSER)
    gate = project.root / "gate"
    async with running(project.root, env=project.environment) as editor:
        await editor.open(uri, HOT)
        editor.change(uri, f"{SMELLY}# wait {gate}\n")
        stale = asyncio.ensure_future(editor.actions(uri, span(0, 0), only=[FIX_ALL]))
        await until(gate.with_suffix(".reached").exists)
        for blank_lines in range(20):
            editor.change(uri, "\n" * blank_lines + SMELLY)
        # Messages are handled in order, so this answer shows that the changes have arrived.
        await editor.hover("untitled:other", 0, 0)
        gate.touch()
        assert await stale == []
        first = await asyncio.wait_for(editor.published[uri].get(), PATIENCE)
        assert (first.version, summary(first.diagnostics)) == (editor.versions[uri], ["24 TL401"])


HELPER = "def report(loss):\n    print(loss.item())\n"
TRAIN = "from helper import report\nfor x in loader:\n    report(model(x.cuda()).sum())\n"


async def test_own_findings_do_not_wait_for_the_project_and_have_no_safe_fix_meanwhile(project):
    project.sabotage(OBEDIENT_PARSER)
    gate, helper, text = project.root / "gate", (project.root / "helper.py").as_uri(), SMELLY + HELPER
    project.write({"helper.py": text, "train.py": f"{TRAIN}# wait {gate}\n"})
    async with running(project.root, env=project.environment) as editor:
        assert summary(await editor.open(helper, text)) == ["5 TL401"]
        await until(gate.with_suffix(".reached").exists)
        editor.change(helper, "\n" + text)
        assert summary(await editor.diagnostics(helper)) == ["6 TL401"]
        assert await editor.hover(helper, 6, 12)
        [fix, ignore] = await editor.actions(helper, span(6, 0))
        assert "(unsafe)" in fix.title and not fix.is_preferred and "Ignore" in ignore.title
        gate.touch()
        assert summary(await editor.diagnostics(helper)) == ["6 TL401", "8 TL101"]
        assert (await editor.actions(helper, span(6, 0)))[0].is_preferred


async def test_a_change_on_the_disk_while_the_project_is_read_is_followed(project):
    project.sabotage(OBEDIENT_PARSER)
    gate, helper = project.root / "gate", (project.root / "helper.py").as_uri()
    project.write({"helper.py": HELPER, "train.py": f"import torch\n# wait {gate}\n"})
    async with running(project.root, env=project.environment) as editor:
        assert await editor.open(helper, HELPER) == []
        await until(gate.with_suffix(".reached").exists)
        editor.file_changed(project.write({"train.py": TRAIN}).root / "train.py")
        gate.touch()
        assert summary(await editor.diagnostics(helper)) == ["1 TL101"]


@linux_only
async def test_another_file_that_kills_the_parser_costs_only_itself(project):
    project.sabotage(OBEDIENT_PARSER)
    helper = (project.root / "helper.py").as_uri()
    project.write({"helper.py": HELPER, "train.py": TRAIN, "fatal.py": "import torch\n# die\n"})
    async with running(project.root, env=project.environment) as editor:
        assert await editor.open(helper, HELPER) == []
        assert summary(await editor.diagnostics(helper)) == ["1 TL101"]


async def test_the_commands_cache_spares_parsing_the_other_files(project):
    helper = (project.root / "helper.py").as_uri()
    project.write({"helper.py": HELPER, "train.py": TRAIN + "# raise\n"}).run()
    project.sabotage(OBEDIENT_PARSER)
    async with running(project.root, env=project.environment) as editor:
        assert await editor.open(helper, HELPER) == []
        assert summary(await editor.diagnostics(helper)) == ["1 TL101"]


async def test_the_projects_own_modules_are_never_imported(project, uri):
    project.write({f"{name}.py": "raise SystemExit" for name in ("pickle", "libcst", "torch", "torchlint")})
    async with running(project.root) as editor:
        assert summary(await editor.open(uri, SMELLY)) == ["5 TL401"]


@linux_only
@pytest.mark.parametrize(("ending", "status"), [("shutdown", 0), ("exit", 1), ("hang-up", 1), ("kill", -9)])
async def test_no_ending_leaves_a_worker_behind(project, uri, ending, status):
    async with running(project.root) as editor:
        await editor.open(uri, SMELLY)
        await editor.settled(uri)
        workers = workers_of(editor.process.pid)
        assert len(workers) == 3
        if ending == "shutdown":
            await editor.client.shutdown_async(None)
        leave = {"hang-up": editor.process.stdin.close, "kill": editor.process.kill}
        leave.get(ending, lambda: editor.client.exit(None))()
        assert await asyncio.wait_for(editor.process.wait(), PATIENCE) == status
        await until(lambda: all(state_and_parent(worker)[0] == "Z" for worker in workers))
