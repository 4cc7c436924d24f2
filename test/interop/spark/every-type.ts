// One wide table stands for a table of each type, since every statement costs Spark a second.
import { SAMPLES } from '../samples.ts';

interface Column {
  name: string;
  type: string;
  texts: string[];
}

export const EVERY_TYPE: Column[] = Object.entries(SAMPLES).map(([type, texts]) => ({
  name: `a_${type.toLowerCase().replaceAll(/\W+/g, '')}`,
  type,
  texts,
}));

/** We refuse to write to a partition of bytes. */
export const PARTITION_TYPES = EVERY_TYPE.filter(({ type }) => type !== 'BINARY');

/** Rows that hold every sample between them, and then a row of nulls, in Spark's SQL. */
export function sampleTable(columns: Column[]) {
  const count = Math.max(...columns.map(({ texts }) => texts.length));
  const literal = ({ type, texts }: Column, id: number) => `CAST('${texts[id % texts.length]}' AS ${type})`;
  const ids = [...Array(count).keys()];
  const rows = [
    ...ids.map((id) => [id, ...columns.map((column) => literal(column, id))]),
    [count, ...columns.map(() => 'NULL')],
  ].map((cells) => `(${cells.join(', ')})`);
  const inEveryColumn = (test: (column: Column) => string) =>
    columns.map((column) => `${column.name} ${test(column)}`).join(' AND ');
  return {
    names: columns.map(({ name }) => name).join(', '),
    columns: ['id INT', ...columns.map(({ name, type }) => `${name} ${type}`)].join(', '),
    rows,
    /** One for each row, which a wrong bound or partition value in any column hides. */
    filters: [
      inEveryColumn(() => 'IS NULL'),
      ...ids.map((id) => inEveryColumn((column) => `= ${literal(column, id)}`)),
    ],
  };
}
