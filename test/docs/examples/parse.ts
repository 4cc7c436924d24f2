// What can be checked of a block without running it.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { createProgram } from '../../../cli/program.ts';
import { createApp } from '../../../lib/api/app.ts';
import { hasCode, messageOf } from '../../../lib/base/errors.ts';
import type { Lake } from '../../../lib/lake/lake.ts';
import { onlyReading } from '../../../lib/lake/script.ts';
import manifest from '../../../package.json' with { type: 'json' };
import { CHECKOUT, launch, outputOf } from '../../support/cli.ts';
import { temporaryFolder } from '../../support/lake.ts';

const read = (path: string) => readFileSync(join(CHECKOUT, path), 'utf8');

export const sourceIn = (folder: string) =>
  readdirSync(join(CHECKOUT, folder), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.ts'))
    .map((name) => read(join(folder, name)))
    .join('\n');

/** A script is parsed whole before it is refused for writing, or its tables are looked up. */
export async function parseSql(emptyLake: Lake, sql: string) {
  await emptyLake.sql(sql, { readOnly: true }).catch((cause: unknown) => {
    if (messageOf(cause) !== onlyReading().message && !hasCode(cause, 'table_not_found', 'not_found'))
      throw new Error(`This does not parse: ${sql}\n${String(cause)}`, { cause });
  });
}

/** Has the command's own parser take the words after `silt`, and the lake's parser the SQL among them. */
export async function parseSilt(emptyLake: Lake, args: string[]) {
  const program = createProgram(args);
  for (const command of [program, ...program.commands])
    command.configureOutput({ writeErr: () => undefined });
  for (const command of program.commands) {
    command.action(async () => {
      const [sql] = command.args;
      if (command.name() === 'sql' && sql && !command.opts().engine) await parseSql(emptyLake, sql);
    });
  }
  await program.parseAsync(args, { from: 'user' });
}

async function parseNpm(emptyLake: Lake, args: string[]) {
  const [verb, name = '', ...rest] = args.filter((word) => word !== '-s' && word !== '--');
  if (verb !== 'run') return expect(['install', 'start', 'test']).toContain(verb);
  if (name === 'silt') return parseSilt(emptyLake, rest);
  const scripts: Record<string, string> = manifest.scripts;
  expect(Object.keys(scripts)).toContain(name);
  for (const flag of rest.filter((word) => word.startsWith('--')))
    expect(sourceIn(dirname(scripts[name]!.split(' ')[1]!)).includes(flag), `${name} has ${flag}`).toBe(true);
}

async function parseCurl(emptyLake: Lake, args: string[]) {
  const { routes } = createApp(emptyLake, { onError: () => undefined });
  for (const path of args.flatMap((word) => /\/v1\/[^?]*/.exec(word) ?? [])) {
    const isServed = routes.some((route) =>
      new RegExp(`^${route.path.replace(/:[^/]+/g, '[^/]+')}$`).test(path),
    );
    expect(isServed, `The API has ${path}`).toBe(true);
  }
}

const valuesOf = (flag: string, args: string[]) => args.filter((_, index) => args[index - 1] === flag);
const expectFile = (path: string) => expect(existsSync(join(CHECKOUT, path)), path).toBe(true);

const PARSERS: Record<string, (emptyLake: Lake, args: string[]) => unknown> = {
  silt: parseSilt,
  npm: parseNpm,
  curl: parseCurl,
  npx: (_, args) =>
    valuesOf('-c', args).forEach((context) =>
      expect(read('infra/stack.ts')).toContain(`'${context.split('=')[0]}'`),
    ),
  docker: (_, args) => valuesOf('-f', args).forEach(expectFile),
  micromamba: (_, args) => valuesOf('-f', args).forEach((file) => expectFile(`examples/training/${file}`)),
  python: (_, [file]) => expectFile(`examples/training/${file}`),
};

/** A shell splits the script into commands. It has no programs on its path, and only prints those with a parser. */
export async function parseShell(emptyLake: Lake, script: string) {
  const cwd = temporaryFolder();
  await outputOf(launch('/bin/sh', ['-nc', script]));
  const printers = Object.keys(PARSERS).map((name) => `${name}() { printf '%s\\0' '#' ${name} "$@" >&3; }\n`);
  const printing = `exec 3>&1 >/dev/null\n${printers.join('')}${script}`;
  const { stdout } = await launch('/bin/sh', ['-c', printing], { cwd, env: { PATH: cwd, HOME: cwd } }).ended;
  for (const command of stdout.split('#\0').slice(1)) {
    const [name, ...args] = command.split('\0').slice(0, -1);
    await PARSERS[name!]!(emptyLake, args);
  }
}
