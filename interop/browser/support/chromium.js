// Chromium helpers, and the checks that every page must pass.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { hasHorizontalOverflow, findSeriousViolations } from "./in-page.js";

const WIDE_VIEWPORT = { width: 1280, height: 800 };
const NARROW_VIEWPORT = { width: 375, height: 740 };

export function launchBrowser() {
  const directories = process.env.PATH.split(delimiter);
  const executablePath = directories.flatMap((directory) => ["chromium", "chromium-browser"].map((name) => join(directory, name))).find(existsSync);
  assert.ok(executablePath, "chromium is not on PATH");
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
  return chromium.launch({ executablePath, args });
}

/** Opens a tab with no cookies. An uncaught script error or a Content Security Policy violation fails the test `t`. */
export async function openTab(t, browser) {
  const context = await browser.newContext({ viewport: WIDE_VIEWPORT });
  const errors = [];
  context.on("weberror", (error) => errors.push(error.error().message));
  context.on("console", (message) => message.text().includes("Content Security Policy") && errors.push(message.text()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(errors, []);
  });
  return context.newPage();
}

export async function signIn(page, wallet) {
  await page.goto((await wallet.runCommand("console")).login_link);
}

export const clickControl = (page, name) => page.getByRole("button", { name }).or(page.getByRole("link", { name })).first().click();
export const waitForText = (page, text) => page.getByText(text).first().waitFor();

/** Checks accessibility and overflow in a narrow dark view and a wide light view. Saves each to the directory SCREENSHOTS, if set. */
export async function auditPage(page, name) {
  await page.waitForLoadState();
  await page.evaluate(axe.source);
  for (const [viewport, colorScheme] of [[NARROW_VIEWPORT, "dark"], [WIDE_VIEWPORT, "light"]]) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`), fullPage: true });
    assert.deepEqual(await page.evaluate(findSeriousViolations), [], `${name}, ${colorScheme}`);
    assert.ok(!(await page.evaluate(hasHorizontalOverflow)), `${name} is wider than ${viewport.width} pixels`);
  }
}
