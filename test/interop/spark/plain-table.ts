/** Spark's SQL for a table of two files, for a feature that needs no particular columns. */
export const plainTable = (properties: string, name = '$t') => `
  CREATE TABLE ${name} USING delta TBLPROPERTIES (${properties})
    AS SELECT * FROM VALUES (1, 'a'), (2, 'b'), (3, 'c') AS given(id, v);
  INSERT INTO ${name} VALUES (4, 'd'), (5, NULL)`;

/** A round trip's row and filter for that table. */
export const PLAIN = { row: { v: 'e' }, filters: [`v >= 'd'`] };
