// The editor's window in Chromium, used by keyboard and mouse.

import { rmSync } from "node:fs";
import type { TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";
import { chromium, type Locator, type Page } from "playwright-core";
import { type Options, startCodeServer } from "./code-server";
import { type Sandbox, tool } from "./sandbox";

// Only so that a test which would hang fails.
const PATIENCE = 180_000;
// A menu closes when an editor that is still opening takes the focus. It is then opened again.
const BRIEFLY = { timeout: 10_000 };
const MENUS = ".action-widget:visible, .monaco-menu:visible, .quick-input-widget:visible";
// In the activity bar, below its icons.
const BARE_SPOT = { x: 20, y: 560 };

/** Wait until the check stops throwing. */
export async function eventually(check: () => unknown): Promise<void> {
  for (const deadline = Date.now() + PATIENCE; ; await setTimeout(200)) {
    try {
      return void (await check());
    } catch (error) {
      if (Date.now() > deadline) {
        throw error;
      }
    }
  }
}

export class Editor {
  private constructor(readonly page: Page) {}

  /** Opens the sandbox's examples/, with the list of problems showing. It all ends with the test. */
  static async start(test: TestContext, sandbox: Sandbox, options: Options = {}): Promise<Editor> {
    const endings: (() => unknown)[] = [() => rmSync(sandbox.root, { recursive: true, maxRetries: 5 })];
    test.after(async () => {
      for (const end of endings.reverse()) {
        await end();
      }
    });
    const server = await startCodeServer(sandbox, options);
    endings.push(server.stop);
    const browser = await chromium.launch({
      executablePath: tool("chromium", "CHROMIUM"),
      args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
    });
    endings.push(() => browser.close());
    const page = await browser.newPage({ viewport: { width: 1100, height: 760 } });
    page.setDefaultTimeout(PATIENCE);
    await page.goto(`${server.url}?folder=${encodeURIComponent(sandbox.path("examples"))}`);
    await page.locator("input[type=password]").fill(server.password);
    await page.keyboard.press("Enter");
    await page.getByRole("treeitem", { name: "train.py" }).waitFor();
    const editor = new Editor(page);
    // Until the extensions' commands are known, a notebook would open as JSON.
    await editor.command("torchlint: Restart Server", { trial: true });
    await editor.command("Problems: Focus on Problems View");
    return editor;
  }

  /** A trial only waits until the command is offered. */
  async command(title: string, { trial = false } = {}): Promise<void> {
    const input = this.page.locator(".quick-input-box input");
    await this.attempt(async () => {
      await this.page.keyboard.press("F1");
      await input.fill(`>${title}`, BRIEFLY);
      const label = this.page.locator(".quick-input-list .label-name").getByText(title, { exact: true });
      await label.first().click({ trial, ...BRIEFLY });
    });
  }

  async open(name: string): Promise<void> {
    await this.attempt(async () => {
      await this.page.locator(".explorer-folders-view").getByRole("treeitem", { name }).dblclick(BRIEFLY);
      await this.page.locator(".tab.active", { hasText: name }).waitFor(BRIEFLY);
    });
  }

  /** The rows of the list of problems that have this text. */
  problem(text: string | RegExp): Locator {
    return this.page.locator(".markers-panel .monaco-list-row", { hasText: text });
  }

  message(text: string | RegExp): Locator {
    return this.page.locator(".notification-list-item:visible", { hasText: text });
  }

  status(text: string): Locator {
    return this.page.locator(".statusbar", { hasText: text });
  }

  async goTo(problem: string | RegExp): Promise<void> {
    await this.attempt(() => this.focus(problem));
  }

  async quickFix(problem: string, title: string): Promise<void> {
    const action = this.page.locator(".action-widget .monaco-list-row", { hasText: title });
    await this.attempt(async () => {
      await this.focus(problem);
      await this.page.keyboard.press("ControlOrMeta+.");
      // The menu takes no click until the mouse has moved over it.
      await action.hover({ force: true, ...BRIEFLY });
      await action.click(BRIEFLY);
    });
  }

  private async focus(problem: string | RegExp): Promise<void> {
    await this.problem(problem).first().dblclick(BRIEFLY);
    await this.page.locator(".monaco-editor.focused").waitFor(BRIEFLY);
  }

  /** Repeats the steps until they succeed, each time with no menu open: one blocks clicks, and its list goes stale. */
  private async attempt(steps: () => Promise<void>): Promise<void> {
    await eventually(async () => {
      if (await this.page.locator(MENUS).count()) {
        await this.page.keyboard.press("Escape");
      }
      // A menu that has lost the focus takes no key, but closes at a click beside it.
      if (await this.page.locator(MENUS).count()) {
        await this.page.mouse.click(BARE_SPOT.x, BARE_SPOT.y);
      }
      await steps();
    });
  }
}
