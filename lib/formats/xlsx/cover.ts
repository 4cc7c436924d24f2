// Tells a cover sheet from a table. A sheet that could be either counts as a table, so that no data is passed over.
import type { SheetRow } from './sheet.ts';

/** A sheet with more rows is no cover. */
export const MAX_COVER_ROWS = 40;

const COVER_NAME =
  /^(cover|title|front|read ?me|about|info(rmation)?|notes?|intro(duction)?|instructions|(table of )?contents|disclaimer|meta ?data|deckblatt|hinweise|portada)( ?(page|sheet))?$/i;
const COVER_LABEL =
  /:$|^(report|title|author|prepared|created|generated|exported|printed|run|date|version|period|source|contact|owner)\b/i;

function wordsIn(text: string): number {
  return text.trim().split(/\s+/).length;
}

function isMostly<T>(items: T[], test: (item: T) => boolean): boolean {
  return items.filter(test).length * 2 > items.length;
}

/** Whether lines of one cell each are a title and remarks, and not a header above its values. */
function isProse(lines: SheetRow[]): boolean {
  const [title, next] = lines;
  if (!title || !next) return true;
  const [first = 0, ...others] = lines.map(({ cells }) => wordsIn(cells[0]?.text ?? ''));
  if (next.number > title.number + 1) return first > 1 || others.some((words) => words > 2);
  return first > 2 ? others.some((words) => words > 1) : first > 1 && isMostly(others, (words) => words > 2);
}

/** Whether a sheet holds only a title, remarks, and labels with their values. `rows` are its first. */
export function isCover(name: string, rows: SheetRow[]): boolean {
  const pairs = rows.filter(({ cells }) => cells.length > 1);
  const isLabelled = ({ cells }: SheetRow): boolean => cells.length === 2 && cells[0]?.isText === true;
  if (rows.length > MAX_COVER_ROWS || !pairs.every(isLabelled)) return false;
  if (COVER_NAME.test(name.trim())) return true;
  if (pairs.length === 0) return isProse(rows);
  // One pair with nothing else may be the header of an empty table.
  return rows.length > 1 && isMostly(pairs, ({ cells }) => COVER_LABEL.test(cells[0]?.text.trim() ?? ''));
}
