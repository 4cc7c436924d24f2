// Opening DuckDB costs as much as dozens of statements, and a run boots many machines. So they share its instances.
import { type DuckDBConnection, DuckDBInstance } from '@duckdb/node-api';
import { Database } from '../../lib/engine/database.ts';

/** `Database` as JavaScript sees it, with a public constructor. */
const OpenDatabase = Database as unknown as new (
  instance: DuckDBInstance,
  onlyFolders?: string[],
) => Database;
const open = Database.open.bind(Database);
const create = DuckDBInstance.create.bind(DuckDBInstance);
// With more threads, the order of rows would depend on the machine, and the bytes of files with it.
DuckDBInstance.create = (path, options) => create(path, { ...options, threads: '1' });

/**
 * Gives the machines of one run two instances between them: a locked one, and one for Siltlake's own SQL. Each
 * machine still has its own tables, files and connections. Returns a function that closes all of it.
 */
export function shareDuckDB(scratchFolder: string): () => Promise<void> {
  const shared = new Map<boolean, Promise<Database>>();
  const connections: DuckDBConnection[] = [];
  let names = 0;

  Database.open = async (options) => {
    const isLocked = options.onlyFolders !== undefined;
    if (!shared.has(isLocked))
      shared.set(isLocked, open({ ...options, onlyFolders: isLocked ? [scratchFolder] : undefined }));
    const database = await shared.get(isLocked)!;
    const instance = {
      async connect() {
        const connection = await database.connect();
        connections.push(connection);
        return connection;
      },
      closeSync: () => undefined,
    };
    return Object.assign(new OpenDatabase(instance as DuckDBInstance, options.onlyFolders), {
      newName: (prefix: string) => `silt_${prefix}_${++names}`,
      namedType: (type: string) => database.namedType(type),
      // These answers depend on the text of their SQL alone.
      remembered: database.remembered,
    });
  };

  return async () => {
    // A crashed machine never closes its own, and an instance lives as long as they do.
    for (const connection of connections.splice(0)) connection.closeSync();
    for (const database of await Promise.all(shared.values())) database.close();
  };
}
