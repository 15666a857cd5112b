import pytest
from harness import FIXED, HOT, SMELLY, linux_only

# Enough text to be worth a second worker, and quick to parse.
BULK = f'"""{"x" * 100_000}"""\n'
NOTE_WORKERS = """
    import os, torchlint.driver.jobs as jobs
    perform = jobs.perform
    jobs.perform = lambda job, **more: open(f"worker-{os.getpid()}", "w").close() or perform(job, **more)
"""


def count_workers(project):
    notes = list(project.root.glob("worker-*"))
    for note in notes:
        note.unlink()
    return len(notes)


def test_any_number_of_workers_gives_the_same_output(project):
    project.write({f"m{number}.py": BULK + SMELLY * number + HOT for number in range(6)}).sabotage(NOTE_WORKERS)
    alone = project.run("--no-cache", "--jobs", 1)
    assert count_workers(project) == 1
    together = project.run("--no-cache", "--jobs", 2)
    assert count_workers(project) == 2
    assert (together.out, together.err) == (alone.out, alone.err) and "21 findings" in alone.err


def test_a_few_small_files_start_no_pool(project):
    project.write({f"m{number}.py": SMELLY for number in range(6)}).sabotage(NOTE_WORKERS)
    project.run("--jobs", 4)
    assert count_workers(project) == 1


@linux_only
@pytest.mark.parametrize(
    ("jobs", "death", "words"),
    [
        (1, "os.kill(os.getpid(), signal.SIGSEGV)", "signal 11"),
        (2, "os.kill(os.getpid(), signal.SIGKILL)", "signal 9"),
        (1, "bytearray(1 << 60)", "out of memory"),
    ],
)
def test_a_worker_that_dies_fails_its_one_file(project, jobs, death, words):
    project.sabotage(f"""
        import libcst, os, resource, signal
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        parse = libcst.parse_module
        libcst.parse_module = lambda text: {death} if "fatal" in text else parse(text)
    """)
    project.write({f"m{number}.py": BULK + SMELLY for number in range(4)})
    (item,) = project.write({"fatal.py": BULK + SMELLY + "fatal = 1\n"}).items("--fix", "--jobs", jobs)
    assert (item["filename"], item["code"]) == ("fatal.py", "TL001") and words in item["message"]
    assert all(project.text(f"m{number}.py") == BULK + FIXED for number in range(4))
    del project.environment["PYTHONPATH"]
    assert project.found() == ["fatal.py:7 TL401"]


def test_a_worker_with_no_memory_left_for_its_answer_fails_its_one_file(project):
    project.sabotage("""
        from multiprocessing.connection import Connection
        send = Connection.send
        Connection.send = lambda pipe, sent: bytearray(1 << 60) if "TL101" in repr(getattr(sent, "findings", "")) \\
            else send(pipe, sent)
    """)
    assert project.write({"a.py": HOT, "b.py": SMELLY}).found("--jobs", 1) == ["a.py:1 TL001", "b.py:6 TL401"]


def test_workers_can_be_spawned_where_they_cannot_be_forked(project):
    project.sabotage("import multiprocessing as m; real = m.get_context; m.get_context = lambda method: real('spawn')")
    assert project.write({"a.py": SMELLY + HOT}).found("--fix") == ["a.py:14 TL101"]


def test_a_rule_that_raises_is_named_after_the_other_files_are_reported(project):
    project.sabotage("""
        from torchlint.rules.unused_indices import UnusedIndices
        UnusedIndices.check_call = lambda self, call: 1 / 0
    """)
    project.write({"a.py": SMELLY, "b.py": HOT})
    for _ in ("cold", "cached"):
        done = project.run("--exit-zero")
        assert done.returncode == 2 and "b.py:8:15: TL101" in done.out
        assert "a.py: TL401" in done.err and "ZeroDivisionError" in done.err and "`exclude`" in done.err
    for name in ("json", "sarif", "github", "gitlab", "markdown"):
        done = project.run("a.py", "--output-format", name)
        assert done.returncode == 2 and "This file was not checked" in done.out


@linux_only
@pytest.mark.parametrize(("budget", "parses"), [(1_000_000, 1), (0, 2)])
def test_a_file_that_is_checked_again_in_its_context_is_parsed_once_while_there_is_room(project, budget, parses):
    project.sabotage(f"""
        import libcst, torchlint.driver.workers as workers
        workers._MOST_KEPT, parse = {budget}, libcst.parse_module
        libcst.parse_module = lambda text: print(text.count("def show"), file=open("parses", "a")) or parse(text)
    """)
    helpers = {f"m{number}.py": f"{BULK}def show(loss):\n    print({number}, loss.item())\n" for number in range(4)}
    calls = "".join(f"    m{number}.show(loss)\n" for number in range(4))
    train = f"import torch, m0, m1, m2, m3\nfor x in loader:\n    loss = model(x)\n    loss.backward()\n{calls}"
    found = project.write({**helpers, "train.py": train}).found("--no-cache", "--jobs", 2)
    assert found == [f"m{number}.py:3 TL101" for number in range(4)]
    assert project.text("parses").count("1") == 4 * parses
