// One browser and one running lake for a file of tests.
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { type Browser, chromium, firefox, type Locator, type Page } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';
import { launchSilt, urlOf } from '../support/cli.ts';

const QUIET = [
  '--disable-gpu',
  '--disable-quic',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];

const QUIET_FIREFOX = {
  'network.captive-portal-service.enabled': false,
  'network.connectivity-service.enabled': false,
  'network.dns.forceResolve': '127.0.0.1',
  'toolkit.telemetry.enabled': false,
};

/** Where the browser that is running saves files. */
let downloadsPath: string;

function programOf(variable: string, names: string[]) {
  const path =
    process.env[variable] ??
    (process.env.PATH ?? '')
      .split(delimiter)
      .flatMap((folder) => names.map((name) => join(folder, name)))
      .find((one) => existsSync(one));
  if (!path) throw new Error(`No ${names[0]} is on PATH. Install it, or give its path in ${variable}.`);
  return path;
}

/**
 * Chromium, or with SILT_BROWSER=firefox a stock Firefox, which is driven by WebDriver BiDi. From 1.65, playwright-core
 * needs emulation.setMediaFeaturesOverride there, which Firefox 153 lacks.
 */
function launch() {
  const { SILT_BROWSER: name = 'chromium' } = process.env;
  if (name === 'firefox') {
    const executablePath = programOf('SILT_FIREFOX', ['firefox-esr', 'firefox']);
    return firefox.launch({
      channel: 'moz-firefox',
      executablePath,
      downloadsPath,
      // Without this preference, Firefox saves nothing under Playwright.
      firefoxUserPrefs: { ...QUIET_FIREFOX, 'browser.download.useDownloadDir': true },
    });
  }
  if (name !== 'chromium') throw new Error(`SILT_BROWSER is chromium or firefox, not ${name}.`);
  const executablePath = programOf('SILT_CHROMIUM', ['chromium', 'chromium-browser', 'google-chrome']);
  return chromium.launch({ executablePath, downloadsPath, args: QUIET });
}

export async function launchBrowser() {
  const folder = (downloadsPath = mkdtempSync(join(tmpdir(), 'silt-downloads-')));
  return (await launch()).on('disconnected', () => rmSync(folder, { recursive: true, force: true }));
}

/** Presses a button, and gives the file that it saves. In Firefox, Playwright has no event for such a download. */
export async function download(page: Page, name: string) {
  const before = new Set(readdirSync(downloadsPath));
  const added = () => readdirSync(downloadsPath).filter((file) => !before.has(file));
  await page.getByRole('button', { name }).click();
  // Firefox keeps an empty file under the final name until the partial one is whole.
  const saved = () =>
    added().map(
      (file) => /^\.|\.(part|crdownload)$/.test(file) || statSync(join(downloadsPath, file)).size === 0,
    );
  await expect.poll(saved, { timeout: 60_000 }).toEqual([false]);
  return readFileSync(join(downloadsPath, added()[0]!));
}

/** Serves a new, empty lake. */
export async function serveLake(...args: string[]) {
  const folder = mkdtempSync(join(tmpdir(), 'silt-browser-'));
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('SILT_')));
  const server = launchSilt([...args, '--lake', folder, '--port', '0'], { env });
  const url = await urlOf(server);
  const headers: Record<string, string> = args.includes('--token')
    ? { authorization: `Bearer ${args[args.indexOf('--token') + 1]}` }
    : {};
  return {
    url,
    folder,
    silt: (...more: string[]) => launchSilt([...more, '--lake', folder], { env }).ended,
    async sql(sql: string): Promise<any[]> {
      const response = await fetch(`${url}/v1/sql`, {
        method: 'POST',
        headers,
        body: JSON.stringify({ sql }),
      });
      const body: any = await response.json();
      if (!response.ok) throw new Error(body.detail);
      return body.rows;
    },
    async stop() {
      server.child.kill('SIGTERM');
      await server.ended;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** A page whose test fails if it calls another origin, throws, opens an alert or breaks its security policy. */
export async function watchedPage(browser: Browser, url: string) {
  const context = await browser.newContext({ baseURL: url, viewport: { width: 1400, height: 900 } });
  const page = await context.newPage();
  const faults: string[] = [];
  context.setDefaultTimeout(60_000);
  context.on('request', (request) => {
    if (new URL(request.url()).origin !== url) faults.push(`request: ${request.url()}`);
  });
  page.on('pageerror', (error) => faults.push(`error: ${error.message}`));
  page.on('dialog', (dialog) => (faults.push(`dialog: ${dialog.message()}`), void dialog.dismiss()));
  page.on(
    'console',
    (message) => /Content.Security.Policy/i.test(message.text()) && faults.push(message.text()),
  );
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  return page;
}

/** Drags a file onto the page. */
export async function drag(page: Page, name: string, content: string) {
  const dataTransfer = await page.evaluateHandle(`(() => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([${JSON.stringify(content)}], ${JSON.stringify(name)}));
    return transfer;
  })()`);
  await page.getByRole('main').dispatchEvent('dragover', { dataTransfer });
  await page.getByText('Drop to load').dispatchEvent('drop', { dataTransfer });
}

export async function run(page: Page, sql: string) {
  // Typing over coloured text has Chromium itself try an inline style, which the policy would report.
  await page.getByRole('textbox', { name: 'SQL' }).press('ControlOrMeta+a');
  await page.keyboard.press('Backspace');
  await page.keyboard.insertText(sql);
  await page.keyboard.press('ControlOrMeta+Enter');
}

/** Waits for a grid to show these cells, row after row. */
export function expectCells(scope: Page | Locator, cells: string[]) {
  return expect.poll(() => scope.getByRole('gridcell').allTextContents(), { timeout: 60_000 }).toEqual(cells);
}

/** Replaces a field's text by real keys. Over WebDriver BiDi, `fill` sets the value in a way that React does not notice. */
export async function retype(field: Locator, text: string) {
  await field.press('ControlOrMeta+a');
  await field.pressSequentially(text);
}

/**
 * The server gets the next write and applies it, and the page gets no answer, or a gateway's. Playwright's routes cannot
 * do this in Firefox, where they do not see a request's body.
 */
export async function loseAnswer(page: Page, status?: number) {
  await page.evaluate(`(() => {
    const real = fetch;
    window.fetch = async (path, init) => {
      if (path !== '/v1/sql') return real(path, init);
      window.fetch = real;
      await (await real(path, init)).text();
      ${status ? `return new Response('', { status: ${status} })` : "throw new TypeError('No answer')"};
    };
  })()`);
}
