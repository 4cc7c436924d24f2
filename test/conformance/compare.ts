// Compares two Parquet files as bags of rows, in a DuckDB of its own.
import { identifier, literal } from '../../lib/base/quote.ts';
import { bareDuckDB } from '../support/duckdb.ts';

const duckdb = await (await bareDuckDB()).connect();
await duckdb.run("SET TimeZone = 'UTC'");

const rows = async (sql: string) => (await duckdb.runAndReadAll(sql)).getRowsJson();
const columnsOf = async (file: string) =>
  new Map((await rows(`DESCRIBE FROM ${file}`)).map(([name, type]) => [name as string, type as string]));

/** `expected` is a file or a count. With `isPartial`, it holds only the columns to compare. */
export async function differences(actualPath: string, expected: string | number, isPartial: boolean) {
  const read = (path: string) => `read_parquet(${literal(path)}, hive_partitioning = false)`;
  const actual = read(actualPath);
  if (typeof expected === 'number') {
    const count = Number((await rows(`SELECT count(*) FROM ${actual}`))[0]![0]);
    return count === expected ? undefined : `${count} rows, not ${expected}`;
  }
  const [ours, theirs] = [await columnsOf(actual), await columnsOf(read(expected))];
  const odd = [...theirs.keys(), ...(isPartial ? [] : ours.keys())].filter(
    (name) => !ours.has(name) || !theirs.has(name),
  );
  if (odd.length > 0) return `Only one side has ${odd.join()}`;
  // Neither side is cast to the other's type, which could round a difference away.
  const names = [...theirs.keys()].map(identifier).join();
  const lacking = (a: string, b: string) =>
    rows(`SELECT ${names} FROM ${a} EXCEPT ALL SELECT ${names} FROM ${b} LIMIT 2`);
  const [missing, extra] = [await lacking(read(expected), actual), await lacking(actual, read(expected))];
  return missing.length + extra.length === 0
    ? undefined
    : `missing ${JSON.stringify(missing)}, extra ${JSON.stringify(extra)}`;
}
