// Builds the silt command as one script, and V8's compiled code for it. cli/silt.cjs starts it.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { crc32 } from 'node:zlib';

/** Every command loads these, and each would cost a search of node_modules and several files. */
const ALWAYS_LOADED = ['commander', 'lossless-json', 'markdown-table', 'p-limit', 'p-map'];
/** These are only ES modules, which not every supported Node can `require`. */
const ES_MODULES = ['hyparquet', 'hyparquet-compressors', 'hyparquet-writer', 'string-width', 'zstddec'];

/** The options for esbuild. Node 20 keeps compiled code only for a script, which cannot import. */
export const commandOptions = (outdir, packages) => ({
  entryPoints: { cli: 'cli/main.ts' },
  outdir,
  external: packages.filter((name) => ![...ALWAYS_LOADED, ...ES_MODULES].includes(name)),
  format: 'cjs',
  splitting: false,
  supported: { 'dynamic-import': false },
  mainFields: ['module', 'main'],
  define: { 'import.meta': '__meta' },
  banner: {
    js: `(function (require, __filename, __dirname) { 'use strict';
const __meta = { url: require('node:url').pathToFileURL(__filename).href, filename: __filename, dirname: __dirname };`,
  },
  footer: { js: '})' },
});

export function compileCommand(outdir) {
  const source = readFileSync(join(outdir, 'cli.js'));
  // Otherwise V8 would compile each function only at its first call. It refuses code made under other flags.
  setFlagsFromString('--no-lazy');
  const script = new Script(source.toString(), { filename: 'cli.js' });
  setFlagsFromString('--lazy');
  const name = `cli-${crc32(source)}-${process.version}-${process.arch}.code`;
  writeFileSync(join(outdir, name), script.createCachedData());
}
