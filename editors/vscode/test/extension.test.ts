import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { test } from "node:test";
import { Editor, eventually } from "./editor";
import { Sandbox } from "./sandbox";

const ON_SAVE = {
  "[python]": { "editor.codeActionsOnSave": { "source.fixAll.torchlint": "explicit" } },
  "notebook.codeActionsOnSave": { "notebook.source.fixAll.torchlint": "explicit" },
};

const TITLE = "# Scores\n";
const MAGIC = "%pip install torch\n";
const SET_UP = "import torch\nscores = torch.randn(4, 10)\n";
const SMELL = "best = scores.max(dim=1)[1]\n";
const MENDED = "best = scores.argmax(dim=1)\n";

function notebook(...sources: string[]): object {
  const code = { cell_type: "code", outputs: [], execution_count: null };
  const cells = sources.map((source) => ({ ...(source === TITLE ? { cell_type: "markdown" } : code), source }));
  return { cells, metadata: { language_info: { name: "python" } }, nbformat: 4, nbformat_minor: 4 };
}

function cellsOf(json: string): string[] {
  return JSON.parse(json).cells.map((cell: { source: string[] }) => [cell.source].flat().join(""));
}

function hasRun(sandbox: Sandbox, ...names: string[]): Promise<void> {
  return eventually(() =>
    assert.deepEqual(
      sandbox.runs().map((run) => run.name),
      names,
    ),
  );
}

test("scripts", async (t) => {
  const sandbox = new Sandbox();
  sandbox.program("bin/torchlint");
  sandbox.write("examples/safe.py", SET_UP + SMELL);
  const editor = await Editor.start(t, sandbox, { settings: ON_SAVE });
  const { page } = editor;

  await t.test("a finding is a diagnostic", async () => {
    await editor.open("model.py");
    await editor.problem(/TL201.*Ln 22, Col 5/).waitFor();
  });

  await t.test("its related locations lead to the step loop", async () => {
    await editor.goTo(/train\.py.*Ln 15/);
    await page.locator(".tab.active", { hasText: "train.py" }).waitFor();
    await editor.status("Ln 15, Col 1").waitFor();
  });

  await t.test("hover shows the rule's page", async () => {
    await editor.open("model.py");
    await page.locator(".view-line", { hasText: "best = next_values" }).getByText("next_values").click();
    await editor.status("Ln 20,").waitFor();
    await editor.command("Show or Focus Hover");
    await page.locator(".monaco-hover h1", { hasText: "TL401: unused-indices" }).waitFor();
    await page.keyboard.press("Escape");
  });

  await t.test("a quick fix is applied, and saving applies no unsafe one", async () => {
    const before = sandbox.read("examples/model.py");
    await editor.quickFix("TL401", "amax");
    await editor.problem("TL401").waitFor({ state: "detached" });
    await editor.command("File: Save");
    await eventually(() =>
      assert.equal(sandbox.read("examples/model.py"), before.replace("max(dim=1)[0]", "amax(dim=1)")),
    );
  });

  await t.test("saving applies the safe fixes", async () => {
    await editor.command("View: Close All Editors");
    await editor.open("safe.py");
    await editor.problem("TL401").waitFor();
    await editor.command("File: Save");
    await eventually(() => assert.equal(sandbox.read("examples/safe.py"), SET_UP + MENDED));
  });

  await t.test("a change to the project's settings is followed", async () => {
    await editor.open("model.py");
    await editor.problem("TL402").waitFor();
    sandbox.write("examples/torchlint.toml", 'ignore = ["TL402"]\n');
    await editor.problem("TL402").waitFor({ state: "detached" });
    await editor.problem("TL201").waitFor();
  });

  await t.test("the restart command replaces the server", async () => {
    await editor.command("torchlint: Restart Server");
    await hasRun(sandbox, "bin/torchlint", "bin/torchlint");
    await eventually(() => assert.throws(() => process.kill(sandbox.runs()[0].pid, 0), { code: "ESRCH" }));
    await editor.open("train.py");
    await editor.problem("TL101").waitFor();
    assert.equal(await editor.problem("TL201").count(), 1);
    assert.equal(await editor.message(/torchlint/).count(), 0);
  });
});

test("notebooks", async (t) => {
  const sandbox = new Sandbox();
  sandbox.program("bin/torchlint");
  sandbox.write("examples/quick.ipynb", notebook(SET_UP, MAGIC + SMELL));
  sandbox.write("examples/titled.ipynb", notebook(TITLE, SET_UP, SMELL, SMELL));
  const editor = await Editor.start(t, sandbox, { settings: ON_SAVE });
  const isSavedAs = async (name: string, ...cells: string[]) => {
    await editor.command("File: Save");
    await eventually(() => assert.deepEqual(cellsOf(sandbox.read(`examples/${name}`)), cells));
  };

  await t.test("facts flow across cells, and a quick fix edits its cell", async () => {
    await editor.open("quick.ipynb");
    await editor.quickFix("TL401", "TL401: ");
    await editor.problem("TL401").waitFor({ state: "detached" });
    await isSavedAs("quick.ipynb", SET_UP, MAGIC + MENDED);
  });

  await t.test("saving fixes every cell, also if the first is Markdown", async () => {
    await editor.open("titled.ipynb");
    await editor.problem("TL401").nth(1).waitFor();
    await isSavedAs("titled.ipynb", TITLE, SET_UP, MENDED, MENDED);
  });
});

test("finding the program", async (t) => {
  const sandbox = new Sandbox();
  sandbox.addPythonExtension();
  const editor = await Editor.start(t, sandbox);
  const name = (path: string) => sandbox.write("examples/.vscode/settings.json", { "torchlint.path": path });

  await t.test("if there is none, a message says how to install it", async () => {
    await editor.open("train.py");
    await editor.message(/not on PyPI.*pip install \./).waitFor();
  });

  await t.test("the message's link finds it on PATH once it is there", async () => {
    sandbox.program("bin/torchlint");
    await editor.message("not on PyPI").getByText("restart the server").click();
    await editor.problem("TL101").waitFor();
  });

  await t.test("the selected environment comes before PATH", async () => {
    sandbox.program("env/bin/torchlint");
    await editor.command("Select Another Environment");
    await hasRun(sandbox, "bin/torchlint", "env/bin/torchlint");
  });

  await t.test("a setting that names nothing gives a message, and no other program", async () => {
    name("nowhere");
    await editor.message("names nowhere").waitFor();
    await editor.problem("TL101").waitFor({ state: "detached" });
  });

  await t.test("a program that is no server gives a message", async () => {
    sandbox.write("examples/broken", "#!/bin/sh\nexit 3\n", 0o755);
    name("${workspaceFolder}/broken");
    await editor.command("Notifications: Show Notifications");
    await editor.message("Go to output").first().waitFor();
    await editor.command("Notifications: Clear All Notifications");
  });

  await t.test("the setting comes before both", async () => {
    sandbox.program("home/mine");
    name("~/mine");
    await hasRun(sandbox, "bin/torchlint", "env/bin/torchlint", "home/mine");
    await editor.problem("TL101").waitFor();
  });
});

test("an untrusted workspace", async (t) => {
  const sandbox = new Sandbox();
  sandbox.addPythonExtension();
  ["bin", "outside", "first/bin"].forEach((folder) => sandbox.program(`${folder}/torchlint`));
  ["torchlint", "monitor", ".venv/bin/torchlint", ".venv/bin/git"].forEach((name) =>
    sandbox.program(`examples/${name}`),
  );
  // The programs' first line looks for `sh` on PATH, as that of a Python script may look for `python`.
  sandbox.write(
    "examples/.venv/bin/sh",
    `#!/bin/sh\necho sh 0 >> '${sandbox.path("runs")}'\nexec /bin/sh "$@"\n`,
    0o755,
  );
  sandbox.module("examples/lib/sitecustomize.py");
  sandbox.module("examples/sitecustomize.py");
  sandbox.write("examples/.vscode/settings.json", { "torchlint.path": sandbox.path("outside/torchlint") });
  // The server asks git what is ignored.
  execFileSync("git", ["init", "--quiet", sandbox.path("examples")], { env: { PATH: process.env.PATH } });
  sandbox.write("examples/.git/config", `[core]\nfsmonitor = ${sandbox.path("examples/monitor")}\n`);
  // One link leads into the workspace, and one through it and out again.
  symlinkSync(sandbox.path("examples/.venv/bin"), sandbox.path("into"));
  symlinkSync(sandbox.path("outside"), sandbox.path("examples/away"));
  mkdirSync(sandbox.path("through"));
  symlinkSync("../examples/away/torchlint", sandbox.path("through/torchlint"));
  const folders = ["examples/.venv/bin", "into", "through"].map((name) => sandbox.path(name));
  sandbox.searchPath.unshift(".", ...folders);
  const variables = { PYTHONPATH: `.:${sandbox.path("examples/lib")}` };
  const editor = await Editor.start(t, sandbox, { isRestricted: true, variables });

  await t.test("is linted by the program outside it, and nothing of its own is run", async () => {
    await editor.open("train.py");
    await editor.problem("TL101").waitFor();
    await hasRun(sandbox, "bin/torchlint");
  });

  await t.test("has its setting followed once it is trusted", async () => {
    await editor.command("Workspaces: Manage Workspace Trust");
    await editor.page
      .locator(".workspace-trust-editor")
      .getByRole("button", { name: /^Trust/ })
      .first()
      .click();
    await eventually(() => assert(sandbox.runs().some((run) => run.name === "outside/torchlint")));
  });
});
