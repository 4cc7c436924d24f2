// Thins out the cells that `observeText` must classify, which is slow for each, without changing what it finds.
import { literal } from '../../base/quote.ts';
import { isIso } from '../convert/text-dates.ts';
import { matches } from '../convert/text-numbers.ts';

const DATE = '[1-9]\\d{3}-\\d\\d-\\d\\d';
/** Of all that starts with a letter, only these can be more than text: booleans, `NaN`, `Inf`, `May 1 2026` and `R$5`. */
const MAY_BE_TYPED = '(?i)^(true|false|nan|inf)| \\d|[$¥]';

function ones(count: string): string {
  return `repeat('1', ${count})`;
}

/**
 * Gives one cell for all those of a column that are classified alike: short numbers with as many digits on each side
 * of the point and the same answer to whether they end in zero, valid dates, valid timestamps, and words. `cells`
 * has the columns `file`, `node` and `cell`. The distinct values of any other text are held in memory.
 */
export function distinctShapes(cells: string): string {
  const point = `strpos(cell, '.')`;
  return `SELECT DISTINCT file, node, CASE
      WHEN ${matches('cell', '[1-9]\\d{0,14}')} THEN ${ones('strlen(cell)')}
      WHEN ${matches('cell', '[1-9]\\d{0,6}\\.\\d{1,8}')}
        THEN ${ones(`${point} - 1`)} || '.' || ${ones(`strlen(cell) - ${point} - 1`)} || if(suffix(cell, '0'), '0', '1')
      WHEN ${matches('cell', `${DATE}([T ]\\d\\d:\\d\\d:\\d\\dZ?)?`)}
        THEN CASE WHEN NOT ${isIso('cell')} THEN cell WHEN contains(cell, ':') THEN '2000-01-01 00:00:00' ELSE '2000-01-01' END
      WHEN regexp_matches(cell, '^[A-Za-z]') AND NOT regexp_matches(cell, ${literal(MAY_BE_TYPED)}) THEN 'text'
      ELSE cell END AS cell
    FROM (${cells})`;
}
