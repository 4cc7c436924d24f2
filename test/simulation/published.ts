// What a table's Iceberg pointer leads to. It must be whole at every moment, and agree with the Delta log.
import { columnsText, LINEAGE } from './columns.ts';
import { type History, Violation } from './history.ts';
import { avroRecords } from './iceberg-reader.ts';
import { folderOf, keyIn, type Objects } from './objects.ts';

export const POINTER = '_iceberg/pointer.json';
/** The status of a manifest's entry for a file that its snapshot has removed. */
const DELETED = 2;
const ID_OF_VERSION_0 = 10 ** 15;
const DELTA_TYPES: Record<string, string> = { int: 'integer' };

interface Metadata {
  'current-snapshot-id': number;
  'current-schema-id': number;
  schemas: { 'schema-id': number; fields: { name: string; type: string }[] }[];
  snapshots: { 'snapshot-id': number; 'manifest-list': string }[];
}

export class Published {
  /** The newest version that the pointer has ever named. */
  version = -1;
  /** The files that the pointer leads to now. */
  keys = new Set<string>();
  readonly #history: History;
  readonly #objects: Objects;
  /** The manifests of each list, and the data files of each manifest. Neither kind of file changes. */
  readonly #contents = new Map<string, string[]>();

  constructor(history: History, objects: Objects) {
    this.#history = history;
    this.#objects = objects;
  }

  pointerWritten(bytes: Buffer): void {
    const { name } = this.#history;
    const { version, metadata, fault } = JSON.parse(bytes.toString());
    if (fault) throw new Violation(`A table is not published as Iceberg: ${name}: ${fault.reason}`);
    this.keys = new Set();
    if (metadata === undefined) return;
    if (version < this.version)
      throw new Violation(`Iceberg has stepped back: ${name} went from ${this.version} to ${version}.`);
    this.version = version;
    const found: Metadata = JSON.parse(this.#need(metadata).toString());
    if (found['current-snapshot-id'] !== (version || ID_OF_VERSION_0))
      throw new Violation(
        `Iceberg differs from Delta: the metadata of ${name} is not of version ${version}.`,
      );
    const { fields } = found.schemas.find((schema) => schema['schema-id'] === found['current-schema-id'])!;
    const own = fields.filter((field) => !LINEAGE.includes(field.name));
    const columns = Object.fromEntries(
      own.map(({ name: column, type }) => [column, DELTA_TYPES[type] ?? type]),
    );
    if (columnsText(columns) !== columnsText(this.#history.versions[version]!.columns))
      throw new Violation(`Iceberg differs from Delta: ${version} of ${name} has ${columnsText(columns)}.`);
    for (const snapshot of found.snapshots)
      this.#checkSnapshot(snapshot['snapshot-id'] % ID_OF_VERSION_0, snapshot['manifest-list']);
  }

  deleted(key: string): void {
    if (this.keys.has(key) && this.#isOwed(key)) this.#need(key);
  }

  /** A source keeps for its shallow clone only the files of the versions that the clone itself keeps. */
  #isOwed(key: string): boolean {
    const history = this.#history;
    return (
      key.startsWith(folderOf(history.name)) ||
      history.retained().some(({ files }) => [...files.values()].some(({ keys }) => keys.includes(key)))
    );
  }

  #checkSnapshot(number: number, list: string): void {
    const { name, versions } = this.#history;
    const listed = this.#read(list, (bytes) =>
      avroRecords<{ manifest_path: string }>(bytes).map((manifest) => manifest.manifest_path),
    ).flatMap((manifest) =>
      this.#read(manifest, (bytes) =>
        avroRecords<{ status: number; data_file: { file_path: string } }>(bytes)
          .filter(({ status }) => status !== DELETED)
          .map((entry) => keyIn(folderOf(name), entry.data_file.file_path)),
      ),
    );
    const expected = [...versions[number]!.files.values()].flatMap(({ keys }) => keys);
    if (listed.toSorted().join() !== expected.toSorted().join())
      throw new Violation(`Iceberg differs from Delta: ${number} of ${name} lists ${listed.join(', ')}.`);
    for (const key of listed) if (this.#isOwed(key)) this.#need(key);
  }

  #read(uri: string, parse: (bytes: Buffer) => string[]): string[] {
    const bytes = this.#need(uri);
    return this.#contents.get(uri) ?? this.#contents.set(uri, parse(bytes)).get(uri)!;
  }

  #need(uri: string): Buffer {
    const key = keyIn('', uri);
    const bytes = this.#objects.get(key);
    if (!bytes)
      throw new Violation(
        `Iceberg names a file that is not there: ${this.version} of ${this.#history.name}, ${key}.`,
      );
    this.keys.add(key);
    return bytes;
  }
}
