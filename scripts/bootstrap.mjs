// Installs and builds whatever is out of date. It runs on a fresh clone, so it imports only Node.
import { execFileSync } from 'node:child_process';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  realpathSync,
  statSync,
  unlinkSync,
} from 'node:fs';
import { join } from 'node:path';

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const newest = (folder) =>
  Math.max(...readdirSync(folder, { recursive: true }).map((name) => modified(join(folder, name))));

// An outer `npm install -g` or `npm pack --dry-run` hands its mode down through the environment.
const outerMode = /^npm_config_(global|prefix|location|dry_run|json|omit|production)$/i;
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !outerMode.test(name)));
// Output goes to stderr, because `npm pack` prints its result on stdout.
const node = (...args) => execFileSync(process.execPath, args, { env, stdio: ['ignore', 2, 2] });

/**
 * For `npm install -g <git URL>`, npm prepares a temporary clone with a second install, which is global
 * by mistake: it swaps the package's folder for a link to the clone, while the first is unpacking there.
 */
function folderLostToLink() {
  const { _PACOTE_NO_PREPARE_: isGitInstall, npm_config_global_prefix: prefix } = process.env;
  if (!isGitInstall || !prefix) return undefined;
  const folder = join(prefix, process.platform === 'win32' ? '' : 'lib', 'node_modules/siltlake');
  return existsSync(folder) && realpathSync(folder) === realpathSync('.') ? folder : undefined;
}

const lostFolder = folderLostToLink();
if (lostFolder) {
  unlinkSync(lostFolder);
  mkdirSync(lostFolder, { recursive: true });
}

// `npm install` writes the lockfile a moment after node_modules.
const INSTALL_SLACK_MS = 5000;
if (modified('node_modules/.package-lock.json') + INSTALL_SLACK_MS < modified('package-lock.json')) {
  console.error('Installing packages…');
  node(process.env.npm_execpath, 'ci', '--include=dev', '--ignore-scripts');
}

// Tests and scripts that run lib/ from its source need the kernel too.
await (await import('./build-kernel.mjs')).default();

const sources = Math.max(
  ...['lib', 'kernel', 'cli', 'client', 'console', 'functions', 'infra', 'scripts'].map(newest),
  modified('package.json'),
);
if (!process.argv.includes('--no-build') && modified('dist/silt.cjs') < sources) node('scripts/build.mjs');

// The dependencies that npm had unpacked went with the folder.
if (lostFolder) {
  for (const name of ['package.json', 'package-lock.json']) copyFileSync(name, join(lostFolder, name));
  node(process.env.npm_execpath, 'ci', '--omit=dev', '--ignore-scripts', '--prefix', lostFolder);
}
