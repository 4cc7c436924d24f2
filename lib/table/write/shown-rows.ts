import type { Session } from '../../engine/session.ts';

/** The first rows of a query as JSON, cut to fit in a message. */
export async function shownRows(session: Session, query: string, count = 1): Promise<string[]> {
  const rows = await session.rows<{ json: string }>(
    `SELECT left(to_json("silt shown")::VARCHAR, 300) AS json FROM (${query} LIMIT ${count}) AS "silt shown"`,
  );
  return rows.map(({ json }) => json);
}
