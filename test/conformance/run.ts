// `npm run test:conformance -- FOLDER [case…]`: reads other engines' tables, and compares with upstream's results.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf } from '../../lib/base/errors.ts';
import { type Lake, openLake, SiltError } from '../../lib/lake/index.ts';
import { differences } from './compare.ts';

interface Check {
  version?: number | null;
  from?: number;
  to?: number | null;
  rows?: string;
  count?: number;
  error?: string;
}

const [folder, ...only] = process.argv.slice(2);
if (!folder)
  throw new Error('Name the folder of tables, as in: npm run test:conformance -- ../shared/tables');
const scratch = mkdtempSync(join(tmpdir(), 'silt-conformance-'));

function source(table: string, { version, from, to }: Check) {
  if (from !== undefined) return `table_changes('${table}', ${[from, to ?? []].flat().join()})`;
  return typeof version === 'number' ? `${table} VERSION AS OF ${version}` : table;
}

/** What is wrong, if anything. */
async function judge(lake: Lake, name: string, table: string, check: Check) {
  const actual = join(scratch, 'actual.parquet');
  try {
    await writeFile(actual, (await lake.sqlAs('parquet', `FROM ${source(table, check)}`)).read());
  } catch (error) {
    const isRefusal =
      error instanceof SiltError &&
      ['unsupported_feature', 'damaged_table', 'table_not_found', 'version_not_found'].includes(error.code);
    return check.error && isRefusal ? undefined : messageOf(error);
  }
  if (check.error) return `It was read, but should be refused: ${check.error}`;
  return differences(
    actual,
    check.rows ? join(folder!, name, check.rows) : check.count!,
    check.from !== undefined,
  );
}

const lake = await openLake(scratch);
const tally = { passed: 0, failed: 0 };
try {
  const names = readdirSync(folder).filter(
    (name) => existsSync(join(folder, name, 'case.json')) && (only.length === 0 || only.includes(name)),
  );
  for (const [index, name] of names.entries()) {
    const root = join(scratch, 'tables/main', `t${index}`);
    mkdirSync(root, { recursive: true });
    execFileSync('tar', ['-xzf', join(folder, name, 'table.tar.gz'), '-C', root]);
    const { checks = [], changeChecks = [] } = JSON.parse(
      readFileSync(join(folder, name, 'case.json'), 'utf8'),
    );
    for (const check of [...checks, ...changeChecks] as Check[]) {
      const fault = await judge(lake, name, `t${index}`, check).catch(messageOf);
      if (fault) console.log(`FAIL ${source(name, check)}: ${fault}`);
      tally[fault ? 'failed' : 'passed']++;
    }
  }
} finally {
  await lake.close();
  rmSync(scratch, { recursive: true, force: true });
}
console.log(`${tally.passed} passed, ${tally.failed} failed`);
if (tally.failed > 0 || tally.passed === 0) process.exitCode = 1;
