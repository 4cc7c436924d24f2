// What 0.2.0 added: users, automation, schemas, macros, a rename, Iceberg's metadata and applied definitions.
import type { Maker } from './maker.ts';

export const DEFINITIONS = {
  'notes.sql': "CREATE TABLE team.notes (n INT) COMMENT 'applied';",
  'recent.sql': 'CREATE VIEW team.recent AS SELECT n FROM team.notes;',
};

/** Returns the token of the user `analyst`. */
export async function writeGovernance({ lake, land }: Maker): Promise<unknown> {
  await lake.sql(`
    CREATE SCHEMA empty COMMENT 'for later';
    CREATE MACRO doubled(n) AS n * 2;
    CREATE TABLE ticks (n INT);
    CREATE SCHEDULE tick EVERY '1 day' AS INSERT INTO ticks VALUES (1);
    RUN SCHEDULE tick;
    CREATE TEST few ON ticks AS SELECT count(*) AS ticks FROM ticks HAVING ticks > 1;
    RUN TESTS ON ticks;
    CREATE TABLE published TBLPROPERTIES ('silt.iceberg' = 'true') AS SELECT 1 AS n;
    BEGIN; INSERT INTO published VALUES (2); INSERT INTO published VALUES (3); COMMIT`);
  await lake.definitions.apply(DEFINITIONS);

  await land({ 'drafts/a.csv': 'n\n1\n' });
  await lake.sql('CREATE TABLE drafts_clone SHALLOW CLONE drafts; ALTER TABLE drafts RENAME TO finals');

  const { rows } = await lake.sql(`
    CREATE ROLE readers; GRANT SELECT ON TABLE orders TO readers;
    CREATE USER analyst; GRANT readers TO analyst; GRANT SELECT ON SCHEMA team TO analyst`);
  const analyst = await lake.as('analyst');
  await analyst.sql('FROM orders');
  await lake.settled();
  return rows[0]?.token;
}
