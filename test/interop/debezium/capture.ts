// Debezium's embedded engine, reading a PostgreSQL of the tests.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers/promises';
import { fromMaven } from '../../support/installed.ts';
import type { Database } from '../databases.ts';
import { installed } from '../spark/jars.ts';

const POM = join(import.meta.dirname, 'pom.xml');
const WAIT_MS = 180_000;

export interface Captured {
  topic: string;
  /** JSON, in which a tombstone's value is `null`. */
  key: string;
  value: string;
}

export function startCapture(
  { host, port, user, password, database }: Database,
  more: Record<string, string>,
) {
  const settings = Object.entries({
    name: 'capture',
    'connector.class': 'io.debezium.connector.postgresql.PostgresConnector',
    'offset.storage': 'org.apache.kafka.connect.storage.MemoryOffsetBackingStore',
    'database.hostname': host,
    'database.port': port,
    'database.user': user,
    'database.password': password,
    'database.dbname': database,
    'plugin.name': 'pgoutput',
    'topic.prefix': 'shop',
    'skipped.operations': 'none',
    ...more,
  }).map((pair) => pair.join('='));
  const main = join(import.meta.dirname, 'Capture.java');
  const java = spawn(installed('java', 'a JDK'), [
    '-XX:TieredStopAtLevel=1',
    '-cp',
    fromMaven(POM),
    main,
    ...settings,
  ]);
  const records: Captured[] = [];
  let log = '';
  java.stderr.on('data', (text: Buffer) => (log += text.toString()));
  createInterface(java.stdout).on('line', (line) => {
    const [topic = '', key = '', value = ''] = line.split('\t');
    records.push({ topic, key, value });
  });
  const ended = once(java, 'close');
  return {
    records,
    async until(isThere: () => boolean) {
      for (const deadline = Date.now() + WAIT_MS; !isThere(); await setTimeout(50))
        if (java.exitCode !== null || Date.now() > deadline)
          throw new Error(`Debezium sent no more:\n${log}`);
    },
    async stop() {
      java.stdin.end();
      await ended;
    },
  };
}
