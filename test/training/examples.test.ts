// Each example runs as docs/training.md shows it.
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { workspace } from '../e2e/workspace.ts';
import { launch, outputOf, queryOver } from '../support/cli.ts';
import { EXAMPLES, trainingPython } from './environment.ts';

const INSTALL_TIMEOUT_MS = 1_800_000;
const OFFLINE = {
  MLFLOW_DISABLE_TELEMETRY: 'true',
  DO_NOT_TRACK: 'true',
  AWS_EC2_METADATA_DISABLED: 'true',
  NO_GCE_CHECK: 'true',
};

/**
 * Version 3 has 1,000 rows on one line. Its data files also hold 100 rows far off that line, lack the partition
 * column, and know no column by its name. So only a reader of the logical table finds the line.
 */
const TRIPS = `
  CREATE TABLE trips (id BIGINT, city STRING, distance DOUBLE, fare DOUBLE) PARTITIONED BY (city) TBLPROPERTIES (
    'delta.enableDeletionVectors' = 'true', 'delta.columnMapping.mode' = 'name',
    'delta.deletedFileRetentionDuration' = 'interval 0 hours', 'silt.maintain' = 'false');
  INSERT INTO trips SELECT n, ['Oslo', 'Lima'][n % 2 + 1], n % 20 / 10, if(n < 1000, 3 + n % 20 / 5, 999) FROM range(1100) t(n);
  DELETE FROM trips WHERE fare = 999;
  ALTER TABLE trips RENAME COLUMN distance TO km`;
const FIT = 'version 3, 1000 rows: fare = 3.0 + 2.0 * km\n';
const CHANGE = 'UPDATE trips SET fare = fare + 4 * km; DELETE FROM trips WHERE id >= 600; OPTIMIZE trips';

let interpreter: string;
beforeAll(() => {
  interpreter = trainingPython();
}, INSTALL_TIMEOUT_MS);

async function lakeOfTrips() {
  const space = workspace();
  const run = (...args: string[]) => outputOf(space.begin(args));
  function python(...args: string[]) {
    const env = { ...OFFLINE, HOME: space.folder, PYTHONPATH: EXAMPLES };
    const launched = launch(interpreter, args, { cwd: space.folder, env });
    onTestFinished(() => void launched.child.kill('SIGKILL'));
    return outputOf(launched);
  }
  const example = (name: string, ...args: string[]) => python(join(EXAMPLES, `with_${name}.py`), ...args);
  await run('sql', TRIPS);
  return { run, python, example, start: () => space.start() };
}

test('pandas reads a version, with every digit beside a null', async () => {
  const { run, example, start } = await lakeOfTrips();
  await run('sql', `INSERT OVERWRITE trips VALUES (9007199254740993, '007', 1, 5), (NULL, '007', 2, 7)`);
  const { url } = await start();
  expect(await example('pandas', url, 'trips')).toBe(
    'main.trips at version 4: 2 rows\nid,city,km,fare\n9007199254740993,007,1.0,5.0\n,007,2.0,7.0\n',
  );
  expect(await example('pandas', url, 'trips', '3')).toMatch(/^main.trips at version 3: 1000 rows\n/);
  expect(await example('pandas', url, 'trips', '0')).toBe(
    'main.trips at version 0: 0 rows\nid,city,distance,fare\n',
  );
  await expect(example('pandas', url, 'trips', '99')).rejects.toThrow(/RuntimeError: .*version 99/i);
});

test('PyTorch trains on an export of an old version, whole or by shard', async () => {
  const { run, example } = await lakeOfTrips();
  await run('sql', CHANGE);
  await run('export', 'trips', 'my data', '--version', '3', '--shards', '2');
  expect(await example('pytorch', 'my data')).toBe(FIT);
  expect(await example('pytorch', 'my data', '1')).toBe(FIT.replace('1000', '500'));
});

test('TensorFlow trains on an export', async () => {
  const { run, example } = await lakeOfTrips();
  await run('export', 'trips', 'my data');
  expect(await example('tensorflow', 'my data')).toContain(FIT);
});

test("a later MLflow run gets an earlier one's rows, after changes and a vacuum", async () => {
  const { run, python, example, start } = await lakeOfTrips();
  const { url } = await start();
  const rows = await queryOver(url, 'SELECT * FROM trips ORDER BY id');
  const train = async (...earlier: string[]) => {
    const [, id, fit] = /^run (\w+)\n(.*)$/s.exec(await example('mlflow', url, 'trips', ...earlier))!;
    return { id: id!, fit };
  };
  const first = await train();
  expect(first.fit).toBe(FIT);

  await run('sql', `${CHANGE}; VACUUM trips`);
  await expect(run('sql', 'SELECT * FROM trips VERSION AS OF 4')).rejects.toThrow(/vacuum/i);
  expect((await train()).fit).toMatch(/ 600 rows: fare = 3.0 \+ 6.0 \* km/);
  const later = await train(first.id);
  expect(later.fit).toBe(FIT);
  const recorded = `
import sys, mlflow
from with_pandas import read_table
mlflow.set_tracking_uri("sqlite:///mlflow.db")
params = mlflow.get_run(sys.argv[2]).data.params
print(read_table(sys.argv[1], params["table"], params["version"])[0].sort_values("id").to_json(orient="records"))`;
  expect(rows).toHaveLength(1000);
  expect(JSON.parse(await python('-c', recorded, url, later.id))).toEqual(
    rows!.map((row) => ({ ...row, fare: expect.closeTo(row.fare, 9) })),
  );

  const other = await (await lakeOfTrips()).start();
  await expect(example('mlflow', other.url, 'trips', first.id)).rejects.toThrow('is not the table that run');
});
