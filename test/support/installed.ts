// Programs that tests fetch once, into .cache. The benchmark uses this too, so nothing here imports vitest.
import { execFileSync, type ExecFileSyncOptions } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../../lib/base/hash.ts';

const CACHE = join(import.meta.dirname, '../../.cache');
const COPY_JARS = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies';

/** Runs a step of an install, with its output on stderr. */
export function step(program: string, args: string[], options: ExecFileSyncOptions = {}) {
  try {
    execFileSync(program, args, { stdio: ['ignore', 2, 2], ...options });
  } catch (cause) {
    throw new Error(`This suite needs ${program}, which is missing or failed. See CONTRIBUTING.md.`, {
      cause,
    });
  }
}

/** Gives a folder of the cache, which `install` fills the first time. One that was cut short is made again. */
export function cached(name: string, install: (folder: string) => void) {
  const folder = join(CACHE, name);
  const finished = join(folder, '.installed');
  if (existsSync(finished)) return folder;
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(CACHE, { recursive: true });
  install(folder);
  writeFileSync(finished, '');
  return folder;
}

/** Gives the prefix of packages from conda-forge, for this machine unless `platform` names another. */
export function fromConda(packages: string[], platform?: string) {
  const name = [...packages, platform].filter(Boolean).join('-').replaceAll('=', '-');
  const options = ['--yes', '--quiet', '-c', 'conda-forge', ...(platform ? ['--platform', platform] : [])];
  return cached(name, (prefix) =>
    step('micromamba', ['create', ...options, '--prefix', prefix, ...packages]),
  );
}

/** Gives the class path of all that a pom.xml depends on. */
export function fromMaven(pom: string) {
  const folder = cached(`jars/${sha256(readFileSync(pom)).slice(0, 12)}`, (jars) =>
    step('mvn', ['--batch-mode', '--quiet', '-f', pom, COPY_JARS, `-DoutputDirectory=${jars}`]),
  );
  return join(folder, '*');
}

/** Unpacks one package of npm into a folder, without its dependencies or its scripts. */
export function unpackFromNpm(name: string, version: string, cwd: string) {
  const archive = `${name}-${version}.tgz`;
  mkdirSync(cwd, { recursive: true });
  step('npm', ['pack', '--silent', `${name}@${version}`], { cwd });
  step('tar', ['xzf', archive, '--strip-components=1'], { cwd });
  rmSync(join(cwd, archive));
}

/** The prefix of the Node that the functions run under on AWS. */
export const node24 = () => fromConda(['nodejs=24']);
