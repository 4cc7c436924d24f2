// AWS's own two halves of a Lambda sandbox, built from their sources.
import { mkdirSync, rmSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { cached, node24, step } from '../support/installed.ts';

const EMULATOR = 'github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie';
const EMULATOR_VERSION = 'v0.0.0-20261030222936-bef5c4ba774d';
const CLIENT_VERSION = '4.0.2';

/** The runtime interface emulator, which starts a runtime, times it out, and starts it again. */
export function runtimeEmulator() {
  const folder = cached(`aws-lambda-rie-${EMULATOR_VERSION}`, (GOBIN) =>
    step('go', ['install', '-gcflags=all=-N -l -dwarf=false', `${EMULATOR}@${EMULATOR_VERSION}`], {
      env: { ...process.env, GOBIN, CGO_ENABLED: '0' },
    }),
  );
  return join(folder, 'aws-lambda-rie');
}

function unpack(name: string, version: string, cwd: string) {
  const archive = `${name}-${version}.tgz`;
  mkdirSync(cwd, { recursive: true });
  step('npm', ['pack', '--silent', `${name}@${version}`], { cwd });
  step('tar', ['xzf', archive, '--strip-components=1'], { cwd });
  rmSync(join(cwd, archive));
}

/** The runtime interface client of `nodejs24.x`, which loads a handler and calls it. Its addon takes minutes to compile. */
export function runtimeClient() {
  const folder = cached(`aws-lambda-ric-${CLIENT_VERSION}`, (cwd) => {
    unpack('aws-lambda-ric', CLIENT_VERSION, cwd);
    unpack('node-addon-api', '8.3.1', join(cwd, 'node_modules/node-addon-api'));
    const env = {
      ...process.env,
      PATH: join(node24(), 'bin') + delimiter + process.env.PATH,
      // Without this, node-gyp would download Node's headers.
      npm_config_nodedir: node24(),
      CFLAGS: '-O0',
    };
    for (const script of ['preinstall', 'postinstall']) step('sh', [`scripts/${script}.sh`], { cwd, env });
  });
  return join(folder, 'index.mjs');
}
