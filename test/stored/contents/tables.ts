// Clones, a purge, and the derived tables that keep side tables.
import type { Maker } from './maker.ts';

export async function writeTables({ lake, land }: Maker): Promise<void> {
  await lake.sql(`
    CREATE TABLE origin TBLPROPERTIES ('delta.enableDeletionVectors' = 'true') AS SELECT range AS n FROM range(4);
    DELETE FROM origin WHERE n = 0;
    CREATE TABLE shallow SHALLOW CLONE origin;
    CREATE TABLE deep DEEP CLONE origin;
    INSERT OVERWRITE origin VALUES (9)`);

  await land({ 'people/all.csv': 'id,email\n1,erased@example.com\n2,kept@example.com\n' });
  await lake.sql("PURGE FROM people WHERE email = 'erased@example.com'");

  await land({ 'events/1.csv': 'id,op,seq\n1,I,1\n2,I,2\n2,D,5\n-1,I,3\n' });
  await lake.sql(`
    CREATE STREAMING TABLE valid (CONSTRAINT positive EXPECT (id > 0) ON VIOLATION DROP ROW)
      AS SELECT id, op, seq FROM STREAM(events);
    CREATE STREAMING TABLE latest AS CHANGES FROM STREAM(valid)
      KEYS (id) SEQUENCE BY seq APPLY AS DELETE WHEN op = 'D'`);
}
