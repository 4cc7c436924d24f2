// Installs a fresh clone's packages. It runs before there are any, so it imports only Node.
import { copyFileSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const DRAFT = '.cache/install';

/** The lockfile, with the address at which a registry usually has each tarball. npm still checks each one's hash. */
function lockfileFor(registry) {
  const lock = JSON.parse(readFileSync('package-lock.json', 'utf8'));
  for (const [path, entry] of Object.entries(lock.packages)) {
    if (!entry.integrity) continue;
    const name = entry.name ?? path.split('node_modules/').at(-1);
    entry.resolved ??= `${registry.replace(/\/$/, '')}/${name}/-/${name.split('/').at(-1)}-${entry.version}.tgz`;
  }
  return JSON.stringify(lock);
}

/**
 * Our lockfile names no registry, so a plain `npm ci` first downloads the list of versions of every package, which
 * is most of its work. This spares it that. Returns false if it has failed, as under a registry with other addresses.
 */
export function installDirectly(askRegistry, npmCi) {
  try {
    mkdirSync(DRAFT, { recursive: true });
    for (const name of ['package.json', '.npmrc']) copyFileSync(name, join(DRAFT, name));
    writeFileSync(join(DRAFT, 'package-lock.json'), lockfileFor(askRegistry()));
    npmCi('--prefix', DRAFT);
    renameSync(join(DRAFT, 'node_modules'), 'node_modules');
    return true;
  } catch {
    console.error('Trying again, by asking the registry where each package is…');
    return false;
  } finally {
    rmSync(DRAFT, { recursive: true, force: true });
  }
}
