// Builds dist/: the library, the client, the command, the console, the CDK construct, and the code and layer manifest of the functions.
import { execFile } from 'node:child_process';
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { commandOptions, compileCommand } from './command.mjs';
import buildKernel from './build-kernel.mjs';

const FUNCTIONS = [
  'definitions',
  'guard',
  'ingest',
  'read',
  'write',
  'sharing',
  'after-commit',
  'sweep',
  'watch',
  'maintain',
  'stream',
];
const LAMBDA_BINDING = '@duckdb/node-bindings-linux-arm64';
/** Only an import loads these, and no function runs one. */
const DATABASE_DRIVERS = ['pg', 'pg-copy-streams', 'mysql2'];
/** What bundled CommonJS expects. This `require` also searches NODE_PATH, where Lambda puts layers. */
const COMMONJS_GLOBALS = `import { createRequire as __createRequire } from 'node:module';
const require = __createRequire(import.meta.url), __dirname = import.meta.dirname;`;

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));
const { dependencies, peerDependencies } = readJson('package.json');

// @duckdb/node-api is a hundred small files, which load faster as one. Users still need it for its types.
const external = Object.keys({ ...dependencies, ...peerDependencies }).filter(
  (name) => name !== '@duckdb/node-api',
);

const bundle = (options) =>
  build({
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20',
    external,
    banner: { js: COMMONJS_GLOBALS },
    metafile: true,
    logLevel: 'warning',
    ...options,
  });

/** All functions share one folder, so that a deployment uploads one archive. Each loads only its own chunks. */
async function bundleFunctions(outdir) {
  const result = await bundle({
    entryPoints: FUNCTIONS.map((name) => `functions/${name}.ts`),
    outdir,
    outExtension: { '.js': '.mjs' },
    external: ['@duckdb/node-bindings', ...DATABASE_DRIVERS],
    mainFields: ['module', 'main'],
    minify: true,
    keepNames: true,
  });
  copyFileSync('node_modules/parquet-wasm/node/parquet_wasm_bg.wasm', join(outdir, 'parquet_wasm_bg.wasm'));
  copyFileSync('node_modules/roaring-wasm/index.wasm', join(outdir, 'index.wasm'));
  return result;
}

/** For browsers. The editor, the charts and the graph load when they are first shown. */
async function bundleConsole(outdir) {
  const result = await bundle({
    entryPoints: {
      main: 'console/main.tsx',
      workbook: 'console/sql/workbook.ts',
      styles: 'console/styles/index.css',
    },
    outdir,
    platform: 'browser',
    target: ['chrome123', 'firefox135', 'safari18.4'],
    external: [],
    banner: {},
    minify: true,
  });
  for (const file of ['index.html', 'icon.svg']) copyFileSync(join('console', file), join(outdir, file));
  return result;
}

/** The construct installs this at synth, which keeps 100 MB out of the package. */
function writeLayerManifest(folder) {
  const path = `node_modules/${LAMBDA_BINDING}`;
  const { version, integrity } = readJson('package-lock.json').packages[path];
  const manifest = { name: 'siltlake-layer', dependencies: { [LAMBDA_BINDING]: version } };
  const lock = { lockfileVersion: 3, packages: { '': manifest, [path]: { version, integrity } } };
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest));
  writeFileSync(join(folder, 'package-lock.json'), JSON.stringify(lock));
}

function licensesOf(bundles) {
  const inputs = bundles.flatMap(({ metafile }) => Object.keys(metafile.inputs));
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
  const sections = [...folders]
    .toSorted((a, b) => a.localeCompare(b, 'en'))
    .map((folder) => {
      const { name, version, license } = readJson(join(folder, 'package.json'));
      const files = readdirSync(folder).filter((file) => /^(licen[sc]e|notice)/i.test(file));
      const texts = files.map((file) => readFileSync(join(folder, file), 'utf8'));
      return [`===== ${name} ${version} (${license})`, ...texts].join('\n\n');
    });
  return sections.join('\n\n');
}

const filesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(folder, join(entry.parentPath, entry.name)));

/** Moves a build into dist/ file by file, chunks before what imports them, so that dist/ always runs. */
function publish(draft) {
  const isChunk = (file) => /-[A-Z0-9]{8}\.m?js$/.test(file);
  // Last of all: bootstrap.mjs takes this file as the sign of a finished build.
  const rank = (file) => (file === 'silt.cjs' ? 2 : isChunk(file) ? 0 : 1);
  const files = new Set(filesIn(draft).toSorted((a, b) => rank(a) - rank(b)));
  const stale = existsSync('dist') ? filesIn('dist').filter((file) => !files.has(file)) : [];
  for (const file of files) {
    mkdirSync(dirname(join('dist', file)), { recursive: true });
    renameSync(join(draft, file), join('dist', file));
  }
  for (const file of stale) rmSync(join('dist', file), { force: true });
}

await buildKernel();
mkdirSync('.cache', { recursive: true });
const draft = mkdtempSync('.cache/build-');
try {
  const tsc = [
    'node_modules/typescript/bin/tsc',
    '-p',
    'tsconfig.build.json',
    '--outDir',
    join(draft, 'types'),
  ];
  const [, ...bundles] = await Promise.all([
    promisify(execFile)(process.execPath, tsc),
    bundle({ entryPoints: { index: 'lib/lake/index.ts' }, outdir: draft }),
    bundle({ entryPoints: { client: 'client/index.ts' }, outdir: draft, banner: {} }),
    bundle(commandOptions(draft, external)),
    bundle({ entryPoints: { cdk: 'infra/index.ts' }, outdir: draft, banner: {} }),
    bundleFunctions(join(draft, 'functions')),
    bundleConsole(join(draft, 'console')),
  ]);
  compileCommand(draft);
  writeLayerManifest(join(draft, 'layer'));
  writeFileSync(join(draft, 'THIRD-PARTY-LICENSES.txt'), licensesOf(bundles));
  writeFileSync(join(draft, 'silt.cjs'), readFileSync('cli/silt.cjs'));
  chmodSync(join(draft, 'silt.cjs'), 0o755);
  publish(draft);
} finally {
  rmSync(draft, { recursive: true, force: true });
}
