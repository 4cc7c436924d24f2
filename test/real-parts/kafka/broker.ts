// One Kafka broker on loopback, and Clients.java to talk to it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { launch, outputOf } from '../../support/cli.ts';
import { fromMaven } from '../../support/installed.ts';
import { freePorts } from '../../support/ports.ts';

export type Kafka = Awaited<ReturnType<typeof startKafka>>;

export async function startKafka() {
  const java = [
    '-XX:TieredStopAtLevel=1',
    '-Xmx512m',
    '-cp',
    fromMaven(join(import.meta.dirname, 'pom.xml')),
  ];
  const folder = mkdtempSync(join(tmpdir(), 'silt-kafka-'));
  const [address, controller] = (await freePorts(2)).map((port) => `127.0.0.1:${port}`);
  const config = join(folder, 'server.properties');
  const settings = {
    'process.roles': 'broker,controller',
    'node.id': 1,
    'controller.quorum.voters': `1@${controller}`,
    'controller.listener.names': 'CONTROLLER',
    listeners: `PLAINTEXT://${address},CONTROLLER://${controller}`,
    'log.dirs': join(folder, 'data'),
    'auto.create.topics.enable': false,
    'group.initial.rebalance.delay.ms': 0,
    'offsets.topic.num.partitions': 1,
    'offsets.topic.replication.factor': 1,
    'transaction.state.log.num.partitions': 1,
    'transaction.state.log.replication.factor': 1,
    'transaction.state.log.min.isr': 1,
  };
  writeFileSync(
    config,
    Object.entries(settings)
      .map((pair) => `${pair.join('=')}\n`)
      .join(''),
  );
  await outputOf(
    launch('java', [
      ...java,
      'kafka.tools.StorageTool',
      'format',
      '-t',
      'c2lsdGxha2UtdGVzdC1pZA',
      '-c',
      config,
    ]),
  );
  const broker = launch('java', [...java, 'kafka.Kafka', config]);

  // The clients wait for the broker by themselves.
  const clients = spawn('java', [...java, join(import.meta.dirname, 'Clients.java'), address!]);
  const ended = once(clients, 'close');
  const answers = createInterface(clients.stdout)[Symbol.asyncIterator]();
  let log = '';
  clients.stderr.on('data', (text: Buffer) => (log += text.toString()));
  clients.stdin.on('error', () => undefined);
  return {
    /** Runs a command of Clients.java. */
    async ask(...words: (string | number)[]): Promise<any> {
      clients.stdin.write(`${words.join('\t')}\n`);
      const { done, value } = await answers.next();
      if (done) throw new Error(`Kafka's clients have ended:\n${log}\n${broker.output.stderr}`);
      return JSON.parse(value);
    },
    async stop() {
      for (const child of [clients, broker.child]) child.kill('SIGKILL');
      await Promise.all([ended, broker.ended]);
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
