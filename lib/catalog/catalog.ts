import { inParallel } from '../base/concurrency.ts';
import { hasCode, SiltError } from '../base/errors.ts';
import { DeltaLog } from '../log/delta-log.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { prefixed } from '../storage/prefixed.ts';
import type { Services, Table } from '../table/table.ts';
import { plainName, qualified, type TableName } from './names.ts';

const REMEMBERED_TABLES = 1000;

export interface Found {
  table: Table;
  /** Undefined where there is no log yet. */
  latest: Snapshot | undefined;
}

function isNameOf(folder: string, name: string): boolean {
  return !folder.startsWith('.') && plainName(folder) !== '' && plainName(folder) === plainName(name);
}

async function hasLog({ log }: Table): Promise<boolean> {
  try {
    return (await log.latest()) !== undefined;
  } catch (error) {
    if (hasCode(error, 'damaged_table')) return true;
    throw error;
  }
}

/** The folder is the catalog: `<schema>/<table>/` holds the table of that name, in whatever case it is spelled. */
export class Catalog {
  readonly services: Services;
  readonly #store: ObjectStore;
  readonly #tables = new Map<string, Table>();

  constructor(store: ObjectStore, services: Services) {
    this.#store = store;
    this.services = services;
  }

  /** The table of this name, or the place where it would be created. */
  async locate(name: TableName): Promise<Table> {
    const plain = { schema: plainName(name.schema), table: plainName(name.table) };
    if (plain.schema === '' || plain.table === '') {
      throw new SiltError('invalid_name', `The name ${qualified(name)} needs a letter or digit.`);
    }
    const usual = this.at(plain.schema, plain.table);
    if (usual.log.held ?? (await hasLog(usual))) return usual;
    // A table that was copied in may have a folder such as `Sales-2026`.
    for (const other of await this.#list(name)) if (other !== usual && (await hasLog(other))) return other;
    return usual;
  }

  async find(name: TableName): Promise<Found> {
    const table = await this.locate(name);
    return { table, latest: await table.log.latest() };
  }

  /** Every folder that may hold a table or its receipts. */
  all(): Promise<Table[]> {
    return this.#list(undefined);
  }

  async #list(only: TableName | undefined): Promise<Table[]> {
    const folders = async (prefix: string, name: string | undefined): Promise<string[]> =>
      (await this.#store.listFolders(prefix)).filter((folder) => isNameOf(folder, name ?? folder));
    const tables = await inParallel(await folders('', only?.schema), async (schema) =>
      (await folders(`${schema}/`, only?.table)).map((table) => this.at(schema, table)),
    );
    return tables.flat();
  }

  /** The place in exactly these folders. */
  at(schemaFolder: string, tableFolder: string): Table {
    const prefix = `${schemaFolder}/${tableFolder}/`;
    const name = qualified({ schema: plainName(schemaFolder), table: plainName(tableFolder) });
    const table = this.#tables.get(prefix) ?? {
      ...this.services,
      name,
      log: new DeltaLog(name, prefixed(this.#store, prefix), this.services.runtime),
    };
    this.#tables.delete(prefix);
    this.#tables.set(prefix, table);
    const [oldest] = this.#tables.keys();
    if (this.#tables.size > REMEMBERED_TABLES && oldest) this.#tables.delete(oldest);
    return table;
  }
}
