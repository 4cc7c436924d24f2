// A running lake: the watched landing folder, the HTTP API and the console.
import { mkdir, readdir, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { createApp } from '../../lib/api/app.ts';
import { localGuard } from '../../lib/api/local-guard.ts';
import { SHARING_PATH, type SharingAccess } from '../../lib/api/sharing/app.ts';
import { messageOf } from '../../lib/base/errors.ts';
import { Arrivals } from './arrivals.ts';
import { catchUpTests, runSchedules } from './automation.ts';
import type { Context } from '../context.ts';
import { watchBucket, watchFolder } from './landing-watch.ts';
import { reportLateFeeds } from './late-feeds.ts';
import { listen, reportError, type ServerOptions } from './listen.ts';
import { keepSchedule } from './schedule.ts';
import { say } from '../terminal.ts';
import { SAMPLE, welcome } from './welcome.ts';

export interface LakeServerOptions extends ServerOptions {
  sharingUrl?: string;
}

function logAccess(access: SharingAccess): void {
  say(JSON.stringify({ at: new Date().toISOString(), event: 'sharing', ...access }));
}

/** The Delta Sharing address for profiles. Recipients cannot connect to a wildcard address such as 0.0.0.0. */
function endpointAt(serverUrl: string): string {
  return serverUrl.replace(/\/\/(0\.0\.0\.0|\[::\]):/, `//${hostname()}:`) + SHARING_PATH;
}

export async function runLake(context: Context, options: LakeServerOptions): Promise<void> {
  const { lake, location, signal } = context;
  const isFolder = lake.files.landing.folder !== undefined;
  const landing = isFolder ? join(location, 'landing') : lake.files.landing.url('');
  const sharing = { url: options.sharingUrl, onAccess: logAccess };
  const api = createApp(lake, { guard: localGuard(options.token), sharing, onError: reportError });
  const server = await listen(api, location, options);
  const arrivals = new Arrivals(lake.files, signal, say);
  const warn = (error: unknown): void => say(`Trouble watching ${landing}: ${messageOf(error)}`);
  try {
    const isNew = isFolder && (await readdir(location).catch(() => [])).length === 0;
    if (isFolder) await mkdir(landing, { recursive: true });
    if (isNew) await writeFile(join(landing, SAMPLE.file), SAMPLE.content);
    await lake.sharing.announce(sharing.url ?? endpointAt(server.url)).catch(reportError);
    const watcher = await (isFolder
      ? watchFolder(landing, arrivals, signal, warn)
      : watchBucket(lake.files.landing, arrivals, signal, warn));
    void keepSchedule(context);
    if (isNew) {
      arrivals.notice(SAMPLE.file);
      await arrivals.idle();
    }

    process.stdout.write(`Siltlake is running at ${server.url}\n`);
    say(welcome(server.url, location, landing, isNew));
    await Promise.all([
      reportLateFeeds(context, say),
      runSchedules(context, say),
      catchUpTests(context, say),
      watcher.stopped,
    ]);
  } finally {
    await Promise.all([server.close(), arrivals.idle()]);
  }
}
