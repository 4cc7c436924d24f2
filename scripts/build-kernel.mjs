// Compiles kernel/ to WebAssembly and bundles its worker thread. Both go into one module, which lib/ imports
// like any other, so that no bundle has to find a file beside itself.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const ROOT = join(import.meta.dirname, '..');
const MODULE = join(ROOT, 'lib/formats/kernel/compiled.js');
const CACHE = join(ROOT, '.cache/kernel');
/** They warn of 64-bit memory and of exported vectors, and the kernel has neither. */
const IDLE_WARNINGS = '--disableWarning 112 --disableWarning 201';

async function compile() {
  const { default: asc } = await import('assemblyscript/asc');
  const { default: binaryen } = await import('assemblyscript/binaryen');
  let binary;
  const flags = `-O3 --runtime stub --enable simd --noAssert --use abort= ${IDLE_WARNINGS}`;
  const { error } = await asc.main(
    ['kernel/index.ts', '--baseDir', ROOT, '--outFile', 'kernel.wasm', ...flags.split(' ')],
    { stderr: process.stderr, writeFile: (_, contents) => void (binary = contents) },
  );
  if (error) throw error;
  // Node 20 does not inline WebAssembly's calls, and `@inline` is a syntax that the formatter and linter refuse.
  const module = binaryen.readBinary(binary);
  const { SIMD128, BulkMemory, BulkMemoryOpt, SignExt, NontrappingFPToInt, MutableGlobals } =
    binaryen.Features;
  module.setFeatures(SIMD128 | BulkMemory | BulkMemoryOpt | SignExt | NontrappingFPToInt | MutableGlobals);
  binaryen.setAllowInliningFunctionsWithLoops(true);
  binaryen.setFlexibleInlineMaxSize(2000);
  module.runPasses(['inlining-optimizing']);
  return module.emitBinary();
}

/** Compiling takes seconds, so its result is kept under a hash of all that goes into it. */
async function wasm() {
  const sources = readdirSync(join(ROOT, 'kernel')).map((name) => join('kernel', name));
  const hash = createHash('sha256');
  for (const path of [...sources, 'scripts/build-kernel.mjs', 'node_modules/assemblyscript/package.json'])
    hash.update(readFileSync(join(ROOT, path)));
  const path = join(CACHE, `${hash.digest('hex').slice(0, 16)}.wasm`);
  if (!existsSync(path)) replace(path, await compile());
  return readFileSync(path);
}

async function workerScript() {
  const { build } = await import('esbuild');
  const { outputFiles } = await build({
    absWorkingDir: ROOT,
    entryPoints: ['lib/formats/kernel/worker.ts'],
    bundle: true,
    platform: 'node',
    target: 'node20',
    write: false,
  });
  return outputFiles[0].text;
}

/** Builds may run side by side, and none must see half a file. */
function replace(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.${process.pid}`, content);
  renameSync(`${path}.${process.pid}`, path);
}

export default async function buildKernel() {
  const text = `// Made by scripts/build-kernel.mjs.
export const WASM_BASE64 = '${(await wasm()).toString('base64')}';
export const WORKER_SCRIPT = ${JSON.stringify(await workerScript())};
`;
  if (!existsSync(MODULE) || readFileSync(MODULE, 'utf8') !== text) replace(MODULE, text);
}
