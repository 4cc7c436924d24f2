import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';

const CACHE = join(import.meta.dirname, '../../../.cache/jars');
const COPY = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy';

/** Returns `program`, or says what to install. */
export function installed(program: string, what: string) {
  if (spawnSync(program, ['-version']).status !== 0)
    throw new Error(`The Spark tests need ${what}, and \`${program} -version\` failed. Install it.`);
  return program;
}

/** The path of the jar `group:artifact:version`, which Maven fetches the first time. */
export function jarOf(coordinates: string) {
  const name = `${coordinates.split(':').slice(1).join('-')}.jar`;
  const path = join(CACHE, name);
  if (existsSync(path)) return path;

  // Copied aside and renamed, since a copy can be cut short.
  const draft = `${path}.${process.pid}`;
  try {
    const copy = [COPY, `-Dartifact=${coordinates}`, `-DoutputDirectory=${draft}`];
    execFileSync(installed('mvn', 'Maven'), ['--batch-mode', '--quiet', ...copy], {
      stdio: ['ignore', 2, 2],
    });
    renameSync(join(draft, name), path);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return path;
}
