import { expect, test } from 'vitest';
import { launchSilt } from '../support/cli.ts';
import { testLake } from '../support/lake.ts';

test("a command with a user's token has only that user's rights, and says so", async () => {
  const { lake, folder } = testLake();
  const token = String((await lake.sql('CREATE USER ana')).rows[0]?.token);
  // A token that is read from a file may bring white space along.
  const env = { ...process.env, SILT_LAKE: folder, SILT_TOKEN: ` ${token}\n` };
  const silt = (...args: string[]) => launchSilt(args, { env }).ended;
  expect((await silt('sql', 'SELECT current_user AS who', '--format', 'csv')).stdout).toMatch(
    /^who\s+ana\s+$/,
  );
  expect(await silt('check')).toMatchObject({ status: 1, stderr: expect.stringContaining('SILT_TOKEN') });
  for (const server of ['pg', 'start'])
    expect(await silt(server, '--port', '0')).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("runs as the lake's owner"),
    });
});
