#!/usr/bin/env node
// Starts the command. Compiling it takes longer than most commands do, so the build leaves V8's compiled code beside it.
// Each running query holds a pool thread. The pool's size is fixed when it is first used, so it is set here.
process.env.UV_THREADPOOL_SIZE ??= '24';
const { existsSync, readFileSync } = require('node:fs');
const { join } = require('node:path');
const { Script } = require('node:vm');
const { crc32 } = require('node:zlib');

const filename = join(__dirname, 'cli.js');
const source = readFileSync(filename);
// V8 checks little more than the source's length, so the name says which source and which Node the code is for.
const codePath = join(__dirname, `cli-${crc32(source)}-${process.version}-${process.arch}.code`);
const cachedData = existsSync(codePath) ? readFileSync(codePath) : undefined;
new Script(source.toString(), { filename, cachedData }).runInThisContext()(require, filename, __dirname);
