import { existsSync, readdirSync, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { sum } from '../../lib/base/collections.ts';
import { environmentFor } from '../../localstack/emulator.ts';
import { launch, outputOf } from '../support/cli.ts';
import { configurationOf, deployedStack } from './aws-stack.ts';
import { median, type Row } from './harness.ts';

/** DuckDB's library counts, even where a function would put off loading it. The clock starts with the process. */
const LOAD = `import(process.argv[1]).then(() => {
  require('@duckdb/node-bindings');
  console.log(performance.now());
})`;

/** The folder that `cdk deploy` zipped and that holds this entry. */
function assetWith(entry: string, cdkOut: string) {
  const folders = readdirSync(cdkOut).map((name) => join(cdkOut, name));
  return folders.find((folder) => /asset\.\w+$/.test(folder) && existsSync(join(folder, entry)))!;
}

function megabytesIn(folder: string) {
  const entries = readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) =>
    statSync(join(folder, name)),
  );
  return sum(entries.map((entry) => (entry.isFile() ? entry.size : 0))) / 1e6;
}

export const AWS_FUNCTION: Row = {
  name: 'aws-function',
  work: "each function as deployed, from the start of Node to a loaded handler, with this machine's DuckDB",
  async run(repeats) {
    const { emulator, deployment } = await deployedStack();
    const cdkOut = join(emulator.folder, 'cdk.out');
    const [code, layer] = [assetWith('ingest.mjs', cdkOut), assetWith('nodejs', cdkOut)];
    const NODE_PATH = [join(layer, 'nodejs/node_modules'), join(emulator.folder, 'host-binding')].join(
      delimiter,
    );
    const loads = [];
    for (const service of Object.keys(deployment.functions).toSorted()) {
      const { Environment } = await configurationOf(deployment, service);
      const env = { ...environmentFor(emulator), ...Environment?.Variables, NODE_PATH };
      const args = ['-e', LOAD, pathToFileURL(join(code, `${service}.mjs`)).href];
      const timesMs = [];
      while (timesMs.length < repeats)
        timesMs.push(Number(await outputOf(launch(process.execPath, args, { cwd: code, env }))));
      loads.push({ service, ms: median(timesMs) });
    }
    const [codeMb, layerMb] = [megabytesIn(code), megabytesIn(layer)];
    return {
      table: [['', 'median load'], ...loads.map(({ service, ms }) => [service, `${ms.toFixed(0)} ms`])],
      details: [
        ['', 'MB'],
        ['code', codeMb.toFixed(1)],
        ['layer', layerMb.toFixed(1)],
      ],
      targets: [
        { what: 'MB unzipped, with the arm64 layer', value: codeMb + layerMb, atMost: 150 },
        {
          what: 'seconds to load the slowest',
          value: Math.max(...loads.map(({ ms }) => ms)) / 1000,
          atMost: 0.5,
        },
      ],
    };
  },
};
