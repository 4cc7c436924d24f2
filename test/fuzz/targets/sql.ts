// Statements. Each meets the grammar, and some are run on a lake, whose tables must be sound afterwards.
import assert from 'node:assert/strict';
import { splitStatements, type Token } from '../../../lib/query/parse/tokens.ts';
import { parseStatement } from '../../../lib/sql/parse/statement.ts';
import { succeeds } from '../../faults/generated.ts';
import { lakeWith } from '../lake.ts';
import { CORPUS, mutateSql, TABLE, wordsOf } from '../statements.ts';
import type { Target } from '../target.ts';

/** Running a statement costs some hundred times as much as parsing it. */
const RUN_SHARE = { parsed: 0.1, refused: 0.01 };
const KINDS: [RegExp, Token['kind']][] = [
  [/^('.|\$a)/s, 'string'],
  [/^["`]./s, 'quoted'],
  [/^\$\d/, 'parameter'],
  [/^\d/, 'number'],
  [/^[\w\x80-\uffff]/, 'word'],
];

/** Splits the text roughly, since the real tokenizer needs a query. Undefined if the grammar fails in an unforeseen way. */
function parses(sql: string) {
  const tokens = wordsOf(sql).map((text) => ({
    kind: KINDS.find(([pattern]) => pattern.test(text))?.[1] ?? 'symbol',
    text: text.replace(/^`|`$/g, '"'),
    isSpaced: true,
  }));
  return succeeds(() => splitStatements(tokens).map((one) => parseStatement(one))).catch(() => undefined);
}

export const target: Target = {
  inputsPerRound: 3000,
  async open(folder) {
    const { lake } = await lakeWith(folder, TABLE);
    return {
      next(random) {
        const sql = mutateSql(random, random.pick(CORPUS), CORPUS);
        const format = random.pick([undefined, undefined, 'json', 'csv'] as const);
        const run = async () => (format ? (await lake.sqlAs(format, sql)).discard() : lake.sql(sql));
        return {
          shown: sql,
          async run() {
            const isParsed = await parses(sql);
            if (isParsed === undefined || random.chance(RUN_SHARE[isParsed ? 'parsed' : 'refused']))
              return succeeds(run);
            return isParsed;
          },
        };
      },
      async close() {
        const checked = await lake.check().finally(() => lake.close());
        assert.deepEqual(
          checked.flatMap(({ faults }) => faults),
          [],
        );
      },
    };
  },
};
