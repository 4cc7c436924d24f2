import { readFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { type Command, Option } from 'commander';
import { messageOf } from '../../lib/base/errors.ts';
import { formatBytes } from '../../lib/base/limits.ts';
import { DEFAULT_SCHEMA } from '../../lib/catalog/names.ts';
import type { ResultFormat } from '../../lib/formats/output/result-file.ts';
import type { Connection } from '../../lib/lake/connections/connection.ts';
import type { SqlJobOptions } from '../../lib/lake/jobs/sql-job.ts';
import type { FormattedResult } from '../../lib/lake/results.ts';
import { type Context, withExamples, withLake, withOutputOptions } from '../context.ts';
import { seeThrough } from './jobs.ts';
import { type OutputOptions, printResult } from '../output.ts';
import { withProgress } from '../progress.ts';
import { say } from '../terminal.ts';

interface SqlOptions extends OutputOptions {
  file?: string;
  stats?: boolean;
  job?: boolean;
  engine?: 'athena';
}

async function asJob(
  context: Context,
  format: ResultFormat,
  sql: string,
  options: Pick<SqlJobOptions, 'schema' | 'engine'>,
): Promise<FormattedResult> {
  const { jobs } = context.lake;
  const answer = await jobs.sql(format, sql, options);
  return 'rows' in answer ? answer.rows : jobs.rowsOf((await seeThrough(context, answer.job)).id);
}

async function run(
  context: Context,
  sql: string,
  options: SqlOptions,
  connection?: Connection,
): Promise<void> {
  const { lake, signal } = context;
  const { engine } = options;
  const isJob = options.job && ((await connection?.needsOnlySchema(sql)) ?? true);
  const produce = (format: ResultFormat): Promise<FormattedResult> =>
    isJob
      ? asJob(context, format, sql, { schema: connection?.schema, engine })
      : withProgress('Running', (onProgress) =>
          (connection ?? lake).sqlAs(format, sql, { signal, onProgress, engine }),
        );
  const { stats } = await printResult(produce, options);
  if (options.stats) say(JSON.stringify(stats));
  else if (stats.bytesScanned !== undefined) say(`Athena scanned ${formatBytes(stats.bytesScanned)}.`);
}

/** Whether the text ends in a `;` that is outside strings, names and comments. */
function isComplete(sql: string): boolean {
  const bare = sql.replace(/--.*|\/\*[^]*?\*\/|(['"`])[^]*?(?:\1|$)/g, (_, quote?: string) =>
    quote ? 'x' : '',
  );
  return /;\s*$/.test(bare);
}

/** As in psql, `*` shows an open transaction and `!` a failed one. */
function promptFor({ schema, status }: Connection): string {
  return `silt${schema === DEFAULT_SCHEMA ? '' : `:${schema}`}${{ idle: '', open: '*', failed: '!' }[status]}> `;
}

async function prompt(context: Context, options: SqlOptions): Promise<void> {
  const lines = createInterface({
    input: process.stdin,
    output: process.stderr,
    prompt: 'silt> ',
    signal: context.signal,
  });
  const connection = context.lake.connect();
  let statement = '';
  let running: AbortController | undefined;
  let isClosed = false;
  const ask = (): void => {
    lines.setPrompt(statement === '' ? promptFor(connection) : '   …> ');
    if (!isClosed) lines.prompt();
  };
  lines.on('close', () => (isClosed = true));
  lines.on('SIGINT', () => {
    if (running) return running.abort();
    if (statement === '' && lines.line === '') return lines.close();
    statement = '';
    lines.write(null, { ctrl: true, name: 'u' });
    say('');
    ask();
  });
  say('End a statement with ; and leave with Ctrl-D. Try SHOW TABLES;');
  ask();
  for await (const line of lines) {
    if (statement === '' && /^\s*(exit|quit|\\q);?\s*$/i.test(line)) break;
    if (line.trim() !== '' || statement !== '') statement += `${line}\n`;
    if (isComplete(statement)) {
      running = new AbortController();
      await run(
        { ...context, signal: running.signal },
        statement,
        options,
        options.engine ? undefined : connection,
      ).catch((error: unknown) => say(messageOf(error)));
      [statement, running] = ['', undefined];
    }
    ask();
  }
  lines.close();
  if (connection.status === 'open') say('The open transaction is rolled back.');
  await connection.close();
}

export function addSqlCommand(program: Command): void {
  const sql = program
    .command('sql')
    .description('run SQL and print the last result; with no statement, prompt or read stdin')
    .argument('[statements]', 'one or more, separated by ;')
    .option('-f, --file <file>', 'read the statements from a file')
    .addOption(
      new Option('--job', 'run it as a stored job: on AWS, in the stack, not on this machine').conflicts(
        'stats',
      ),
    )
    .addOption(new Option('--engine <engine>', 'run one query there, in its own dialect').choices(['athena']))
    .option('--stats', 'end stderr with a JSON line of the files read and skipped');
  withExamples(
    withOutputOptions(sql),
    'silt sql "SELECT count(*) FROM orders"',
    'silt sql "SELECT * FROM orders VERSION AS OF 0" --out first.parquet',
    'silt sql -f report.sql --format csv',
  );
  sql.action(async (statements: string | undefined, options: SqlOptions) => {
    if (statements !== undefined && options.file !== undefined)
      sql.error('error: give statements or --file, not both');
    const fromFile =
      options.file === undefined
        ? undefined
        : new TextDecoder('utf-8', { fatal: true }).decode(await readFile(options.file));
    const script = statements ?? fromFile ?? (process.stdin.isTTY ? undefined : await text(process.stdin));
    await withLake(sql, (context) =>
      script === undefined ? prompt(context, options) : run(context, script, options),
    );
  });
}
