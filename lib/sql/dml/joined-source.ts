// UPDATE … FROM and DELETE … USING run as a MERGE, which has one source. Several tables are first joined into one.
import { SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import { sameName, type StructType } from '../../protocol/schema/schema.ts';
import { bracketed, inserted, is, joined, nameOf, type Token } from '../../query/parse/tokens.ts';
import type { RowStatement } from '../parse/rows.ts';

const ALIAS = '"silt source"';
const RANDOM_FUNCTIONS = ['RANDOM', 'UUID', 'UUIDV4', 'UUIDV7', 'GEN_RANDOM_UUID'];

/**
 * What happens to a row depends only on those of its columns that the statement names. So the join is made once for
 * each distinct set of their values, and works out the new values too. The MERGE then matches on those columns.
 */
export function withJoinedSource(statement: RowStatement, schema: StructType): RowStatement {
  const { name, alias, join, clauses } = statement;
  if (!join) return statement;
  const given = clauses[0]?.set;
  const set = Array.isArray(given) ? given : undefined;
  const values = set?.flatMap(({ value }) => value ?? []) ?? [];
  if (values.some((token, at) => is(token, ...RANDOM_FUNCTIONS) && is(values[at + 1], '(')))
    throw new SiltError(
      'unsupported',
      'With several tables after FROM, SET cannot take a random value. Join them in one subquery: FROM (SELECT …) AS s.',
    );
  const tokens = [...join.from, ...join.where, ...values];
  const takesWholeRow = tokens.some(
    (token, at) =>
      is(token, 'COLUMNS') ||
      (sameName(nameOf(token) ?? '', alias) && !(is(tokens[at + 1], '.') && nameOf(tokens[at + 2]))),
  );
  const named = schema.fields.filter(
    (column) => takesWholeRow || tokens.some((token) => sameName(nameOf(token) ?? '', column.name)),
  );
  const keys = (named.length > 0 ? named : schema.fields.slice(0, 1)).map((column) =>
    identifier(column.name),
  );
  const ours = identifier(alias);
  const selected = [
    ...keys.map((key, index) => [inserted(`${ours}.${key} AS "silt key ${index}"`)]),
    ...(set ?? []).flatMap(({ value }, index): Token[][] =>
      value ? [[...bracketed(value), inserted(`AS "silt value ${index}"`)]] : [],
    ),
  ];
  const table = `${identifier(name.schema)}.${identifier(name.table)}`;
  const query = [
    ...join.head,
    inserted('SELECT', 'word'),
    ...joined(selected),
    inserted(`FROM (SELECT DISTINCT ${keys.join(', ')} FROM ${table}) AS ${ours},`),
    ...join.from.map((token, at) => (at === 0 ? { ...token, isSpaced: true } : token)),
    inserted('WHERE', 'word'),
    ...bracketed(join.where),
  ];
  const on = keys.map((key, index) => `${ours}.${key} IS NOT DISTINCT FROM ${ALIAS}."silt key ${index}"`);
  return {
    ...statement,
    merge: { query, alias: 'silt source', on: [inserted(on.join(' AND '))], evolves: false },
    clauses: [
      {
        kind: 'matched',
        set: set?.map(({ path, value }, index) => ({
          path,
          value: value && [inserted(`${ALIAS}."silt value ${index}"`)],
          written: value,
        })),
      },
    ],
  };
}
