// The built `silt pg` as a child process. The benchmark uses this too, so nothing here imports vitest.
import { launch, SILT } from './cli.ts';

/** Gives the URL that the command prints, which holds the owner's password. */
export async function startSiltPg(lake: string, nodeOptions: string[] = []) {
  const { child, output, ended } = launch(process.execPath, [
    ...nodeOptions,
    SILT,
    'pg',
    '--lake',
    lake,
    '--port',
    '0',
  ]);
  const url = await new Promise<string>((resolve, reject) => {
    child.stdout.on('data', () => {
      const printed = /running at (\S+)\n/.exec(output.stdout)?.[1];
      if (printed) resolve(printed);
    });
    ended.then(({ stderr }) => reject(new Error(`silt pg ended before it was ready:\n${stderr}`)), reject);
  });
  return {
    url,
    stop() {
      child.kill('SIGINT');
      return ended;
    },
  };
}
