// Keeps the Glue catalog equal to the lake. It changes only the entries of this lake, whichever stack made them.
import {
  CreateDatabaseCommand,
  CreateTableCommand,
  DeleteTableCommand,
  GetTableCommand,
  type GlueClient,
  type Table as GlueTable,
  paginateGetDatabases,
  paginateGetTables,
  UpdateTableCommand,
} from '@aws-sdk/client-glue';
import { SiltError } from '../base/errors.ts';
import { glueName } from '../catalog/athena.ts';
import type { ExternalCatalog, ListedTable } from '../lake/outside-readers.ts';
import { hasErrorName } from '../storage/s3/aws-failure.ts';
import { FINGERPRINT, glueTable, LAKE, STACK } from './glue-table.ts';

const MAX_TRIES = 4;
const ABSENT = 'EntityNotFoundException';
const TAKEN = 'AlreadyExistsException';

function unless(name: string): (error: unknown) => undefined {
  return (error) => {
    if (!hasErrorName(error, name)) throw error;
  };
}

export class GlueCatalog implements ExternalCatalog {
  readonly #client: GlueClient;
  readonly #stack: string;
  readonly #prefix: string;
  readonly #lakeUrl: string;

  /** `lakeUrl` ends in `/`. A new stack can have a deleted one's name, so only this tells their lakes apart. */
  constructor(client: GlueClient, stack: string, prefix: string, lakeUrl: string) {
    this.#client = client;
    this.#stack = stack;
    this.#prefix = prefix;
    this.#lakeUrl = lakeUrl;
  }

  async names(): Promise<string[]> {
    const [client, names]: [GlueClient, string[]] = [this.#client, []];
    for await (const { DatabaseList = [] } of paginateGetDatabases({ client }, {})) {
      for (const { Name: DatabaseName = '' } of DatabaseList) {
        if (!DatabaseName.startsWith(this.#prefix)) continue;
        const schema = DatabaseName.slice(this.#prefix.length);
        for await (const { TableList = [] } of paginateGetTables({ client }, { DatabaseName }))
          names.push(
            ...TableList.filter((table) => this.#owns(table)).map(({ Name }) => `${schema}.${Name}`),
          );
      }
    }
    return names;
  }

  async update(name: string, read: () => Promise<ListedTable | undefined>): Promise<void> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#tryUpdate(name, read);
      } catch (error) {
        if (tries === MAX_TRIES || !hasErrorName(error, ABSENT, TAKEN, 'ConcurrentModificationException'))
          throw error;
      }
    }
  }

  /** An older entry names no lake. It is this one's if it points into it, or at the `location` that it would get. */
  #owns({ Parameters = {}, StorageDescriptor }: GlueTable, location?: string): boolean {
    if (LAKE in Parameters) return Parameters[LAKE] === this.#lakeUrl;
    const pointsAt = StorageDescriptor?.Location ?? '';
    return Parameters[STACK] === this.#stack && (pointsAt.startsWith(this.#lakeUrl) || pointsAt === location);
  }

  /** The entry is read before the log, and replaced only if it is unchanged, so an older schema never wins. */
  async #tryUpdate(name: string, read: () => Promise<ListedTable | undefined>): Promise<void> {
    const client = this.#client;
    const { database: DatabaseName, table: Name } = glueName(this.#prefix, name);
    const old = (await client.send(new GetTableCommand({ DatabaseName, Name })).catch(unless(ABSENT)))?.Table;
    const snapshot = await read();
    if (!snapshot) {
      if (old && this.#owns(old)) await client.send(new DeleteTableCommand({ DatabaseName, Name }));
      return;
    }
    const TableInput = glueTable(Name, snapshot, this.#stack, this.#lakeUrl);
    if (!old) {
      const DatabaseInput = {
        Name: DatabaseName,
        Description: `Tables of the Siltlake stack ${this.#stack}`,
      };
      await client.send(new CreateDatabaseCommand({ DatabaseInput })).catch(unless(TAKEN));
      await client.send(new CreateTableCommand({ DatabaseName, TableInput }));
    } else if (!this.#owns(old, TableInput.StorageDescriptor?.Location)) {
      throw new SiltError(
        'table_exists',
        `Glue has a table ${DatabaseName}.${Name} that is not this lake's. Delete it there, and ${name} takes its place.`,
      );
    } else if (old.Parameters?.[FINGERPRINT] !== TableInput.Parameters?.[FINGERPRINT]) {
      const { VersionId } = old;
      await client.send(new UpdateTableCommand({ DatabaseName, TableInput, VersionId, SkipArchive: true }));
    }
  }
}
