// Watches a tree with one watch for each folder. A watch for each file, which chokidar and Node's own recursive
// mode take on Linux, costs time and memory at every start, and the system allows only so many.
import { type FSWatcher, type Stats, statSync, watch } from 'node:fs';
import { readdir, realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { inParallel } from '../../lib/base/concurrency.ts';
import { hasErrno } from '../../lib/base/errors.ts';
import { briefly } from '../../lib/base/files.ts';

/** A key is a `/`-separated path below the root. A folder's ends in `/`. */
export interface FolderEvents {
  notice(key: string): void;
  noticeGone(key: string): void;
  /** The folder is watched from now on, and may have files already. */
  noticeFolder(prefix: string): Promise<void>;
  noticeFolderGone(prefix: string): void;
}

interface Folder {
  watcher?: FSWatcher;
  /** Its real path and those of the folders above it, since a symbolic link may lead back to one. */
  lineage: string[];
  children: Map<string, Folder>;
}

function unlessGone(error: unknown): undefined {
  if (hasErrno(error, 'ENOENT', 'ENOTDIR', 'ELOOP')) return undefined;
  throw error;
}

function closeAll({ watcher, children }: Folder): void {
  watcher?.close();
  children.forEach(closeAll);
}

export class FolderWatcher {
  readonly #path: string;
  readonly #events: FolderEvents;
  readonly #warn: (error: unknown) => void;
  /** The names that have had events, by key. A file that is being written has many, and needs one look. */
  readonly #touched = new Map<string, { parent: Folder; name: string; isRenamed: boolean }>();
  #root: { folder?: Folder; identity?: string } = {};
  #looking: Promise<void> | undefined;
  #isClosed = false;
  #hasWarned = false;

  constructor(path: string, events: FolderEvents, warn: (error: unknown) => void) {
    this.#path = path;
    this.#events = events;
    this.#warn = warn;
  }

  /** Watches every folder. Once it does, a call does nothing, unless the root has been replaced. */
  async start(): Promise<void> {
    const stats = await this.#stat('');
    const identity = stats && `${stats.ino} ${stats.birthtimeMs}`;
    if (identity === this.#root.identity) return;
    if (this.#root.folder) closeAll(this.#root.folder);
    this.#root = { identity, folder: await this.#watch('', []) };
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#looking;
    if (this.#root.folder) closeAll(this.#root.folder);
  }

  /** In the thread pool it would wait behind a load's flushes, and a burst would seem to have ended. */
  #stat(key: string): Promise<Stats | undefined> {
    return briefly(() => statSync(join(this.#path, key))).catch(unlessGone);
  }

  /** Past the system's limit every folder fails alike, and the sweep finds their files. */
  readonly #warnOnce = (error: unknown): undefined => {
    if (!this.#hasWarned) this.#warn(error);
    this.#hasWarned = true;
  };

  async #watch(prefix: string, above: string[]): Promise<Folder | undefined> {
    const path = join(this.#path, prefix);
    const real = await realpath(path).catch(unlessGone).catch(this.#warnOnce);
    if (real === undefined || above.includes(real) || this.#isClosed) return undefined;
    const folder: Folder = { lineage: [...above, real], children: new Map() };
    try {
      folder.watcher = watch(path, { persistent: false }, (event, name) => {
        // An event of the folder itself has no name, and its parent's watch has it too.
        if (name) this.#touch(prefix + name, folder, name, event === 'rename');
      }).on('error', this.#warnOnce);
    } catch (error) {
      if (!hasErrno(error, 'ENOENT')) this.#warnOnce(error);
    }
    const entries = await readdir(path, { withFileTypes: true }).catch(unlessGone).catch(this.#warnOnce);
    await inParallel(
      (entries ?? []).filter((entry) => !entry.isFile()),
      async (entry) => {
        const target = entry.isDirectory()
          ? entry
          : await this.#stat(prefix + entry.name).catch(this.#warnOnce);
        if (target?.isDirectory()) await this.#watchChild(folder, prefix + entry.name, entry.name);
      },
    );
    return folder;
  }

  async #watchChild(parent: Folder, key: string, name: string): Promise<void> {
    const child = await this.#watch(`${key}/`, parent.lineage);
    const replaced = parent.children.get(name);
    if (replaced) closeAll(replaced);
    if (child) parent.children.set(name, child);
    else parent.children.delete(name);
  }

  #touch(key: string, parent: Folder, name: string, isRenamed: boolean): void {
    this.#touched.set(key, { parent, name, isRenamed: isRenamed || !!this.#touched.get(key)?.isRenamed });
    this.#looking ??= this.#lookAtTouched();
  }

  async #lookAtTouched(): Promise<void> {
    while (this.#touched.size > 0) {
      const touched = [...this.#touched];
      this.#touched.clear();
      await inParallel(touched, ([key, { parent, name, isRenamed }]) =>
        this.#look(key, parent, name, isRenamed).catch(this.#warn),
      );
    }
    this.#looking = undefined;
  }

  async #look(key: string, parent: Folder, name: string, isRenamed: boolean): Promise<void> {
    const stats = await this.#stat(key);
    const known = parent.children.get(name);
    if (this.#isClosed) return;
    if (stats?.isDirectory()) {
      if (known && !isRenamed) return;
      await this.#watchChild(parent, key, name);
      // A link back to a folder above is not watched, and has no files of its own.
      if (parent.children.has(name)) void this.#events.noticeFolder(`${key}/`).catch(this.#warn);
      return;
    }
    if (known) {
      closeAll(known);
      parent.children.delete(name);
      this.#events.noticeFolderGone(`${key}/`);
    }
    if (stats?.isFile()) this.#events.notice(key);
    else if (!known) this.#events.noticeGone(key);
  }
}
