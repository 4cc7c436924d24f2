// Each version of a table as it was made, and what the bucket must go on holding of it.
import { type Content, LINEAGE } from './columns.ts';
import {
  type Action,
  type FileAction,
  fileId,
  keysOf,
  parquetRows,
  parseEntry,
  type Row,
  rowsOf,
} from './delta-reader.ts';
import { folderOf, keyIn, type Objects } from './objects.ts';

export class Violation extends Error {}

export interface Version extends Content {
  number: number;
  entry: Buffer;
  info: NonNullable<Action['commitInfo']>;
  metaData: NonNullable<Action['metaData']>;
  txns: Map<string, number>;
  /** Their keys are those in the bucket, since a shallow clone's files lie in another table's folder. */
  files: Map<string, { action: FileAction; keys: string[]; rows: Row[] }>;
  changeKeys: string[];
}

interface Field {
  name: string;
  type: string;
  metadata: Record<string, string>;
}

/** A version with no columns only keeps a writer out. */
export const isTable = ({ columns }: Version) => Object.keys(columns).length > 0;

export const logKey = (version: number, ending = 'json') =>
  `_delta_log/${String(version).padStart(20, '0')}.${ending}`;

const summary = (fileIds: Iterable<string>, txns: Iterable<[string, unknown]>) =>
  [...fileIds, ...[...txns].map((txn) => txn.join('='))].toSorted().join(', ');

export class History {
  readonly name: string;
  readonly versions: Version[] = [];
  readonly #folder: string;
  readonly #objects: Objects;

  constructor(name: string, objects: Objects) {
    this.name = name;
    this.#folder = folderOf(name);
    this.#objects = objects;
  }

  get newest(): Version {
    return this.versions.at(-1)!;
  }

  get horizon(): number {
    return this.versions.at(-1)?.txns.get('siltlake:horizon') ?? 0;
  }

  /** The versions that the table promises to keep. */
  retained(): Version[] {
    const tagged = Object.entries(this.versions.at(-1)?.metaData.configuration ?? {})
      .filter(([name]) => name.startsWith('silt.tag.'))
      .map(([, value]) => Number.parseInt(value));
    return this.versions.filter(({ number }) => number >= this.horizon || tagged.includes(number));
  }

  /** Returns the version that this write made, if it made one. `key` is within the table's folder. */
  async written(key: string, bytes: Buffer, before: Buffer | undefined): Promise<Version | undefined> {
    const [, digits, ending] = /^_delta_log\/(\d{20})\.(json|checkpoint\.parquet)$/.exec(key) ?? [];
    const number = Number(digits);
    if (before && !before.equals(bytes) && (ending === 'json' || /(^|\/)(part-|deletion_vector_)/.test(key)))
      throw new Violation(`A stored file was overwritten: ${key} of ${this.name}.`);
    if (ending === 'checkpoint.parquet') await this.#checkCheckpoint(number, bytes);
    // An entry under a name that log cleanup has freed is no part of the history.
    if (ending !== 'json' || number < this.versions.length) return undefined;
    if (number > this.versions.length)
      throw new Violation(`The log of ${this.name} has a gap before ${number}.`);
    this.versions.push(await this.#replay(number, bytes));
    this.checkRetained();
    return this.newest;
  }

  isCommitted(key: string): boolean {
    return this.versions.some(({ files }) => [...files.values()].some(({ keys }) => keys.includes(key)));
  }

  async #replay(number: number, entry: Buffer): Promise<Version> {
    const actions = parseEntry(entry);
    const all = <K extends keyof Action>(kind: K) =>
      actions.flatMap((action) => action[kind] ?? []) as NonNullable<Action[K]>[];
    const previous = this.versions.at(-1);
    const metaData = all('metaData')[0] ?? previous!.metaData;
    const fields = (JSON.parse(metaData.schemaString).fields as Field[]).filter(
      ({ name }) => !LINEAGE.includes(name),
    );
    const names = fields.map(({ name, metadata }): [string, string] => [
      name,
      metadata['delta.columnMapping.physicalName'] ?? name,
    ]);
    const files = new Map(previous?.files);
    for (const remove of all('remove')) files.delete(fileId(remove));
    // Under other columns, the files that stay give other rows.
    const reread = metaData.schemaString === previous?.metaData.schemaString ? [] : [...files.values()];
    for (const action of [...reread.map((file) => file.action), ...all('add')]) {
      const keys = this.#keysOf(action);
      files.set(fileId(action), {
        action,
        keys,
        rows: await rowsOf(action, names, this.#contentsOf(keys, number)),
      });
    }
    return {
      number,
      entry,
      info: all('commitInfo')[0]!,
      metaData,
      txns: new Map([
        ...(previous?.txns ?? []),
        ...all('txn').map(({ appId, version }) => [appId, version] as const),
      ]),
      files,
      changeKeys: all('cdc').flatMap((file) => this.#keysOf(file)),
      columns: Object.fromEntries(fields.map(({ name, type }) => [name, type])),
      rows: [...files.values()].flatMap(({ rows }) => rows),
    };
  }

  #keysOf(file: FileAction): string[] {
    return keysOf(file).map((path) => keyIn(this.#folder, path));
  }

  #contentsOf(keys: string[], number: number): Buffer[] {
    return keys.map((key) => {
      const bytes = this.#objects.find(key);
      if (bytes) return bytes;
      throw new Violation(
        `A commit names a file that is not there: version ${number} of ${this.name}, ${key}.`,
      );
    });
  }

  async #checkCheckpoint(number: number, bytes: Buffer): Promise<void> {
    const actions: Action[] = await parquetRows(bytes);
    const found = summary(
      actions.flatMap(({ add }) => (add ? fileId(add) : [])),
      actions.flatMap(({ txn }): [string, number][] => (txn ? [[txn.appId, txn.version]] : [])),
    );
    const version = this.versions[number];
    if (!version || found !== summary(version.files.keys(), version.txns))
      throw new Violation(`A checkpoint differs from its version: ${number} of ${this.name} holds ${found}.`);
  }

  /** The first part of the log that a reader of this version would miss. */
  #missingEntry(number: number): string | undefined {
    if (number < 0 || this.#objects.get(this.#folder + logKey(number, 'checkpoint.parquet')))
      return undefined;
    const isThere = this.#objects.get(this.#folder + logKey(number))?.equals(this.versions[number]!.entry);
    return isThere ? this.#missingEntry(number - 1) : logKey(number);
  }

  /** No stored file changes, so a version whose files are all there reads as when it was made. */
  checkRetained(): void {
    for (const { number, files, changeKeys } of this.retained()) {
      const needed = [
        ...[...files.values()].flatMap(({ keys }) => keys),
        ...(number > this.horizon ? changeKeys : []),
      ];
      const missing = needed.find((key) => !this.#objects.find(key)) ?? this.#missingEntry(number);
      if (missing)
        throw new Violation(`A retained version cannot be read: ${number} of ${this.name} lacks ${missing}.`);
    }
  }
}
