import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  utimesSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { FolderWatcher } from '../../../cli/server/folder-watcher.ts';
import { toArray } from '../../../lib/base/collections.ts';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { FolderStore } from '../../../lib/storage/folder/folder-store.ts';
import { temporaryFolder, writeFiles } from '../../support/lake.ts';

async function watching(root: string) {
  const events = new Set<string>();
  const note = (kind: string) => (key: string) => void events.add(`${kind} ${key}`);
  const watcher = new FolderWatcher(
    root,
    {
      notice: note('file'),
      noticeGone: note('gone'),
      noticeFolder: async (prefix) => note('folder')(prefix),
      noticeFolderGone: note('gone'),
    },
    (error) => expect.unreachable(String(error)),
  );
  onTestFinished(() => watcher.close());
  await watcher.start();
  const sees = async (event: string, change: () => unknown) => {
    events.clear();
    change();
    await expect.poll(() => [...events], { timeout: 20_000, interval: 5 }).toContain(event);
  };
  return { watcher, sees, events };
}

test('it follows files and folders that come, change, move and go', async () => {
  const [root, outside] = [temporaryFolder(), temporaryFolder()];
  writeFiles(root, { 'old/deep/a.csv': '' });
  symlinkSync(root, join(root, 'old/loop'));
  symlinkSync(outside, join(root, 'linked'));
  const { watcher, sees } = await watching(root);
  await sees('file old/deep/a.csv', () => appendFileSync(join(root, 'old/deep/a.csv'), 'more'));
  await sees('file linked/b.csv', () => writeFiles(outside, { 'b.csv': '' }));
  await sees('folder new/', () => writeFiles(root, { 'new/deep/c.csv': '' }));
  await sees('gone new/deep/c.csv', () => rmSync(join(root, 'new/deep/c.csv')));
  await sees('folder moved/', () => renameSync(join(root, 'old'), join(root, 'moved')));
  await sees('file moved/deep/d.csv', () => writeFiles(root, { 'moved/deep/d.csv': '' }));
  await sees('gone moved/', () => renameSync(join(root, 'moved'), join(temporaryFolder(), 'away')));
  await sees('folder new/', () => {
    rmSync(join(root, 'new'), { recursive: true });
    mkdirSync(join(root, 'new'));
  });
  await sees('file new/e.csv', () => writeFiles(root, { 'new/e.csv': '' }));

  renameSync(root, join(temporaryFolder(), 'away'));
  mkdirSync(root);
  await watcher.start();
  await sees('file f.csv', () => writeFiles(root, { 'f.csv': '' }));
});

test.runIf(process.platform === 'linux')(
  'it takes a watch for each folder, and none for a file',
  async () => {
    const watches = () =>
      readdirSync('/proc/self/fdinfo')
        .filter((descriptor) => existsSync(`/proc/self/fdinfo/${descriptor}`))
        .flatMap(
          (descriptor) => readFileSync(`/proc/self/fdinfo/${descriptor}`, 'utf8').match(/^inotify/gm) ?? [],
        ).length;
    const root = temporaryFolder();
    writeFiles(root, Object.fromEntries(Array.from({ length: 30 }, (_, id) => [`${id % 2}/${id}.csv`, ''])));
    const before = watches();
    await watching(root);
    expect(watches() - before).toBe(3);
  },
);

test.each<[string, (root: string) => void]>([
  ['is touched', (root) => ['', 't'].forEach((folder) => utimesSync(join(root, folder), 1, 1))],
  [
    'is deleted and made again',
    (root) => {
      rmSync(join(root, 't'), { recursive: true });
      writeFiles(root, { 't/a.csv': '' });
    },
  ],
  ['gets a link to itself', (root) => symlinkSync(join(root, 't'), join(root, 't/loop'))],
  [
    'gets a folder that links back to it',
    (root) => {
      mkdirSync(join(root, 't/new'));
      symlinkSync(join(root, 't'), join(root, 't/new/up'));
    },
  ],
])('no file gets a second path when its folder %s', async (_, change) => {
  const root = temporaryFolder();
  writeFiles(root, { 't/a.csv': '' });
  const { watcher, sees, events } = await watching(root);
  await sees('file last.csv', () => {
    change(root);
    writeFiles(root, { 'last.csv': '' });
  });
  await watcher.close();
  const store = new FolderStore(root, systemRuntime);
  const keys = new Set(['t/a.csv']);
  for (const event of events)
    if (event.startsWith('folder '))
      for (const { key } of await toArray(store.list(event.slice('folder '.length)))) keys.add(key);
  expect([...keys]).toEqual(['t/a.csv']);
});
