import { type Command, InvalidArgumentError } from 'commander';
import { formatBytes } from '../../lib/base/limits.ts';
import type { PlannedChange, PlanResult } from '../../lib/sql/definitions/apply.ts';
import { assertLakeExists, type Context, withExamples, withLake, withOutputOptions } from '../context.ts';
import { formatOf, type OutputOptions, printResult } from '../output.ts';
import { say } from '../terminal.ts';

interface Options extends OutputOptions {
  var?: Record<string, string>;
  name?: string;
  check?: boolean;
  allowLoss?: boolean;
}

const COLUMNS = {
  action: 'string',
  kind: 'string',
  name: 'string',
  detail: 'string',
  loss: 'string',
  rows: 'long',
  bytes: 'long',
  sourceBytes: 'long',
} as const;

function withVariable(text: string, earlier: Options['var']): Options['var'] {
  const [, name, value = ''] = /^([A-Za-z_]\w*)=(.*)$/s.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError('Write name=value.');
  return { ...earlier, [name]: value };
}

function folderCommand(program: Command, name: string, description: string): Command {
  const command = program
    .command(name)
    .description(description)
    .argument('<folder>', 'holds .sql files of CREATE statements, in any order')
    .option('--var <name=value>', 'the value of ${name} in the files; may be repeated', withVariable)
    .option('--name <name>', "what the lake remembers these files by (default: the folder's path)");
  return withOutputOptions(command);
}

function costOf({ loss, rows, bytes, sourceBytes }: PlannedChange): string {
  const size =
    bytes !== null && `${rows === null ? '' : `${rows.toLocaleString('en')} rows, `}${formatBytes(bytes)}`;
  return [loss && `LOSES ${loss}`, size, sourceBytes && `reads ${formatBytes(sourceBytes)}`]
    .filter(Boolean)
    .join('; ');
}

async function report({ lake }: Context, { changes, notes }: PlanResult, options: Options): Promise<void> {
  const forPeople = {
    columns: { action: 'string', kind: 'string', name: 'string', detail: 'string', cost: 'string' } as const,
    rows: changes.map((change) => ({ ...change, detail: change.detail ?? '', cost: costOf(change) })),
  };
  const tokens = changes.filter(({ token }) => token !== undefined);
  const columns = tokens.length > 0 ? { ...COLUMNS, token: 'string' as const } : COLUMNS;
  const isTable = formatOf(options) === 'table';
  if (changes.length > 0 || !isTable)
    await printResult(
      (format) => lake.listAs(format, isTable ? forPeople : { columns, rows: changes }),
      options,
    );
  for (const { name, token } of isTable ? tokens : [])
    process.stdout.write(`The token of ${name}, which is not shown again: ${token}\n`);
  for (const note of notes) say(note);
  if (changes.length === 0) say('Nothing to do: the lake matches the files.');
}

export function addDefinitionCommands(program: Command): void {
  const plan = folderCommand(
    program,
    'plan',
    'say what would make the lake match a folder of definitions',
  ).option('--check', 'exit 1 if anything would change');
  withExamples(plan, 'silt plan sql/', 'silt plan sql/ --check --var env=prod');
  plan.action((folder: string, options: Options) =>
    withLake(plan, async (context) => {
      const { lake, signal } = context;
      const result = await lake.definitions.plan(folder, {
        name: options.name,
        variables: options.var,
        signal,
      });
      await report(context, result, options);
      if (result.changes.some(({ loss }) => loss)) say('This loses data, so silt apply needs --allow-loss.');
      if (options.check && result.changes.length > 0) process.exitCode = 1;
    }),
  );

  const apply = folderCommand(program, 'apply', 'make the lake match a folder of definitions').option(
    '--allow-loss',
    'also drop tables and columns',
  );
  withExamples(apply, 'silt apply sql/', 'silt --lake aws:Siltlake apply sql/ --var env=prod');
  apply.action((folder: string, options: Options) =>
    withLake(apply, async (context) => {
      const result = await context.lake.definitions.apply(folder, {
        name: options.name,
        variables: options.var,
        allowLoss: options.allowLoss,
        signal: context.signal,
        onChange({ action, name, sourceBytes }) {
          if (process.stderr.isTTY && (action === 'rebuild' || sourceBytes)) say(`Building ${name}…`);
        },
      });
      await report(context, result, options);
    }),
  );

  const dump = program
    .command('dump')
    .description("write the lake's definitions as .sql files")
    .argument('<folder>', 'a folder that has no .sql file yet');
  withExamples(dump, 'silt dump sql/');
  dump.hook('preAction', assertLakeExists);
  dump.action((folder: string) =>
    withLake(dump, async ({ lake }) => {
      const { files, notes } = await lake.definitions.dump(folder);
      for (const note of notes) say(note);
      const count = Object.keys(files).length;
      say(`Wrote ${count} ${count === 1 ? 'file' : 'files'} to ${folder}.`);
    }),
  );
}
