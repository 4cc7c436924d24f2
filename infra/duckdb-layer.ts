import { execSync } from 'node:child_process';
import { cpSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { DockerImage } from 'aws-cdk-lib';
import { Architecture, Code, LayerVersion, Runtime } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';

/** The same folder from `infra/`, and from the bundle in `dist/`. */
export const DIST = join(import.meta.dirname, '../dist');
export const RUNTIME = Runtime.NODEJS_24_X;

/** Holds a lockfile that pins the Linux arm64 binding by its hash. */
const MANIFEST = join(DIST, 'layer');
const LOADER = '@duckdb/node-bindings';
// --force, because npm refuses a package for another platform. The rest undo what an outer npm hands down.
const INSTALL = 'npm ci --force --ignore-scripts --prefix . --global=false --dry-run=false --prefer-offline';

function install(outputFolder: string): boolean {
  const folder = join(outputFolder, 'nodejs');
  cpSync(MANIFEST, folder, { recursive: true });
  try {
    execSync(`${INSTALL} --no-audit --no-update-notifier`, { cwd: folder, stdio: 'pipe' });
  } catch (cause) {
    const reason = cause instanceof Error ? cause.message : String(cause);
    throw new Error(`The layer needs DuckDB for Linux arm64, which npm could not fetch. ${reason}`, {
      cause,
    });
  }
  rmSync(join(folder, 'node_modules/.package-lock.json'), { force: true });
  const loader = dirname(createRequire(import.meta.url).resolve(LOADER));
  cpSync(loader, join(folder, 'node_modules', LOADER), { recursive: true, dereference: true });
  return true;
}

/** DuckDB's native library for Lambda, whatever machine deploys. */
export class DuckDbLayer extends LayerVersion {
  constructor(scope: Construct, id: string) {
    super(scope, id, {
      description: 'DuckDB for Siltlake',
      compatibleArchitectures: [Architecture.ARM_64],
      compatibleRuntimes: [RUNTIME],
      code: Code.fromAsset(MANIFEST, {
        // CDK wants an image, and would use it only if the local step returned false.
        bundling: { local: { tryBundle: install }, image: DockerImage.fromRegistry('scratch') },
      }),
    });
  }
}
