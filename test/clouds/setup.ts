// Installs Azurite and fake-gcs-server under .cache, and runs both on loopback for the length of the suite.
import { createHash } from 'node:crypto';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import type { TestProject } from 'vitest/node';
import { CHECKOUT, launch, type Launched, outputOf } from '../support/cli.ts';
import { freePort } from '../support/ports.ts';

const CACHE = join(CHECKOUT, '.cache/clouds');
const AZURITE = join(import.meta.dirname, 'azurite');
const BUILD_FAKE_GCS = join(import.meta.dirname, 'build-fake-gcs');
const DUMMY_KEY = Buffer.from('not a secret').toString('base64');

declare module 'vitest' {
  interface ProvidedContext {
    emulators: { gcs: string; azure: string; azureKey: string };
  }
}

/** Built aside and renamed, since an install can be cut short. */
async function installed(identity: Buffer, install: (folder: string) => Launched) {
  const folder = join(CACHE, createHash('sha256').update(identity).digest('hex').slice(0, 16));
  if (existsSync(folder)) return folder;
  mkdirSync(CACHE, { recursive: true });
  const draft = mkdtempSync(`${folder}.`);
  try {
    await outputOf(install(draft));
    renameSync(draft, folder);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return folder;
}

function installAzurite(folder: string) {
  cpSync(AZURITE, folder, { recursive: true });
  return launch('npm', ['ci', '--ignore-scripts', '--no-audit'], { cwd: folder });
}

export default async function setup(project: TestProject) {
  const running: Launched[] = [];
  async function stop() {
    for (const { child } of running) child.kill('SIGKILL');
    await Promise.all(running.map(({ ended }) => ended));
  }
  async function serve(start: (port: string) => Launched) {
    const port = String(await freePort());
    const [server, url] = [start(port), `http://127.0.0.1:${port}`];
    running.push(server);
    while (!(await fetch(url).catch(() => false))) {
      if (!server.isRunning())
        throw new Error(`An emulator ended:\n${server.output.stdout}${server.output.stderr}`);
      await setTimeout(50);
    }
    return url;
  }

  const [azurite, fakeGcs] = await Promise.all([
    installed(readFileSync(join(AZURITE, 'package-lock.json')), installAzurite),
    installed(readFileSync(BUILD_FAKE_GCS), (folder) => launch(BUILD_FAKE_GCS, [folder])),
  ]);
  try {
    const gcs = await serve((port) =>
      launch(
        join(fakeGcs, 'fake-gcs-server'),
        `-backend memory -scheme http -log-level error -host 127.0.0.1 -port ${port} -public-host 127.0.0.1:${port} -external-url http://127.0.0.1:${port}`.split(
          ' ',
        ),
      ),
    );
    const azure = await serve((port) =>
      launch(
        process.execPath,
        [
          join(azurite, 'node_modules/azurite/dist/src/blob/main.js'),
          ...`--disableTelemetry --inMemoryPersistence --silent --skipApiVersionCheck --blobHost 127.0.0.1 --blobPort ${port}`.split(
            ' ',
          ),
        ],
        { cwd: azurite, env: { ...process.env, AZURITE_ACCOUNTS: `silt:${DUMMY_KEY}` } },
      ),
    );
    project.provide('emulators', { gcs, azure, azureKey: DUMMY_KEY });
  } catch (error) {
    await stop();
    throw error;
  }
  return stop;
}
