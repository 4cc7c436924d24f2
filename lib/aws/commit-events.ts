// Runs the work that follows a commit, from S3's notifications of new log entries.
import { groupBy, present } from '../base/collections.ts';
import { hasCode } from '../base/errors.ts';
import { plainName } from '../catalog/names.ts';
import type { Lake } from '../lake/lake.ts';
import { createdObjects } from './s3-events.ts';
import type { Message } from './work-queue.ts';

/** Nothing that the work after a commit writes has such a name, so it cannot set itself off. */
const LOG_ENTRY = /^tables\/([^/]+)\/([^/]+)\/_delta_log\/(\d{20})\.json$/;

export interface CommitEventsOutcome {
  checkpoints: number;
  /** The names of the tables that had commits. */
  tables: string[];
  failures: { messages: Message[]; error: unknown }[];
}

/** Does what is due after the commits that these notifications name, once for each table. */
export async function afterCommitEvents(
  lake: Lake,
  messages: readonly Message[],
): Promise<CommitEventsOutcome> {
  const outcome: CommitEventsOutcome = { checkpoints: 0, tables: [], failures: [] };
  const commits = messages.flatMap((message) => {
    try {
      return createdObjects(JSON.parse(message.body)).flatMap(({ key }) => {
        const [, schema, table, version] = LOG_ENTRY.exec(key) ?? [];
        return schema && table ? [{ message, schema, table, version: Number(version) }] : [];
      });
    } catch (error) {
      outcome.failures.push({ messages: [message], error });
      return [];
    }
  });
  for (const group of groupBy(commits, ({ schema, table }) => `${schema}/${table}`).values()) {
    const { schema, table } = present(group[0]);
    outcome.tables.push(`${plainName(schema)}.${plainName(table)}`);
    try {
      const versions = group.map(({ version }) => version);
      if (await lake.afterCommit({ schema, table }, Math.max(...versions), Math.min(...versions)))
        outcome.checkpoints++;
    } catch (error) {
      // Another engine's table may have features that we cannot checkpoint. That engine looks after it.
      if (!hasCode(error, 'unsupported_feature'))
        outcome.failures.push({ messages: group.map(({ message }) => message), error });
    }
  }
  return outcome;
}
