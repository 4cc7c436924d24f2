// A reader's machine: a folder with a lake in ./lake, a shell with `silt`, and a server once one is needed.
import { chmodSync, existsSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { openLake } from '../../../lib/lake/open.ts';
import { workspace } from '../../e2e/workspace.ts';
import { launch, outputOf, SILT } from '../../support/cli.ts';
import { writeFiles } from '../../support/lake.ts';

/** All that a block may call besides `silt`, so that none can deploy or install anything. */
const TOOLS = ['cat', 'cp', 'curl', 'grep', 'gzip', 'mkdir', 'openssl', 'sleep', 'tar'];

/** A command that serves takes a free port of loopback, and is stopped once it has said that it runs. */
const SILT_SCRIPT = `#!/bin/sh
for word; do
  case $word in
    start | pg) listen='--port 0 --host 127.0.0.1' ;;
    console) listen='--port 0' ;;
  esac
done
[ -n "$listen" ] || exec "$NODE" "$COMMAND" "$@"
log=$TMPDIR/server-$$
: > "$log"
"$NODE" "$COMMAND" "$@" $listen > "$log" 2>&1 &
until grep -q 'is running at' "$log"; do kill -0 $! || { cat "$log"; exit 1; }; sleep 0.1; done
kill $!
wait $! && cat "$log"
`;

export type Reader = Awaited<ReturnType<typeof newReader>>;

export async function newReader(settings: Record<string, string> = {}) {
  const { folder, start, write } = workspace(settings);
  const [silt] = writeFiles(folder, { 'bin/silt': SILT_SCRIPT, '.curlrc': 'silent\nshow-error\nfail\n' });
  chmodSync(silt!, 0o755);
  for (const tool of TOOLS) {
    const path = process.env
      .PATH!.split(delimiter)
      .map((bin) => join(bin, tool))
      .find(existsSync);
    if (!path) throw new Error(`The manual's examples need ${tool}.`);
    symlinkSync(path, join(folder, 'bin', tool));
  }
  const env = {
    PATH: join(folder, 'bin'),
    HOME: folder,
    TMPDIR: join(folder, 'scratch'),
    NODE: process.execPath,
    COMMAND: SILT,
    AWS_EC2_METADATA_DISABLED: 'true',
    ...settings,
  };
  const lake = await openLake(join(folder, 'lake'));
  onTestFinished(() => lake.close());
  let server: ReturnType<typeof start> | undefined;
  const url = async () => (await (server ??= start())).url;

  return {
    folder,
    lake,
    write,
    /** Starts the server if need be. */
    url,
    /** The stdout of a program that must succeed. */
    run(program: string, ...args: string[]) {
      const launched = launch(program, args, { cwd: folder, env, detached: true });
      onTestFinished(() => {
        if (launched.isRunning()) process.kill(-launched.child.pid!, 'SIGKILL');
      });
      return outputOf(launched);
    },
    request: async (path: string, body?: object) =>
      fetch((await url()) + path, body && { method: 'POST', body: JSON.stringify(body) }),
  };
}
