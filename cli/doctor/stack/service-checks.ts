// The checks that give work to the stack's functions, as its users will.
import { LakeClient } from '../../../client/client.ts';
import { readRowSet } from '../../../client/statements.ts';
import type { ApiRequest, Transport } from '../../../client/transport.ts';
import { identifier, literal } from '../../../lib/base/quote.ts';
import { VERSION } from '../../../lib/base/version.ts';
import { glueName } from '../../../lib/catalog/athena.ts';
import type { Row } from '../../../lib/engine/values.ts';
import { type Check, waitFor } from '../checkup.ts';
import { queryCheck, REPORT_IT, tryFile } from '../lake-checks.ts';
import type { Trial } from '../trial.ts';
import type { Traces } from './traces.ts';

/** At 100 bytes each, these are more than a function may return. */
const LARGE_ROWS = 70_000;

export function readLog(service: string): string {
  return `Read the ${service} function's log, whose latest errors are on the stack's dashboard. ${REPORT_IT}`;
}

function queryRequest(body: object, signal: AbortSignal): ApiRequest {
  const headers = { 'content-type': 'application/json' };
  return { method: 'POST', path: '/v1/query', headers, body: JSON.stringify(body), signal };
}

export function apiCheck(api: Transport): Check {
  return {
    name: 'api',
    remedy: `A 403 means that you lack grantRead, and a 429 or 503 that Lambda is throttled. ${readLog('read')}`,
    async run(signal) {
      const { info } = await api.json<{ info: { version: string } }>({
        method: 'GET',
        path: '/v1/openapi.json',
        signal,
      });
      const detail = `The API answers a signed request, and runs version ${info.version}.`;
      if (info.version === VERSION) return detail;
      const remedy = `This command is version ${VERSION}. Deploy that, or use the stack's own.`;
      return { status: 'warning', detail, remedy };
    },
  };
}

export function writeChecks(trial: Trial, api: Transport): Check[] {
  const { lake, table, committed } = trial;
  const remote = new LakeClient(api).table(table);
  return [
    {
      name: 'drop',
      needs: ['commit'],
      remedy: `Check that the landing bucket notifies the ingest queue, and that no backlog waits there. ${readLog('ingest')}`,
      run: async (signal) =>
        (await tryFile(trial, 'drop', signal, () =>
          trial.withFile('drop', (path) => lake.files.drop(table, [path])),
        )) ?? 'A file in the landing bucket was committed.',
    },
    {
      name: 'post',
      needs: ['commit', 'api'],
      remedy: `A 403 means that you lack grantWrite. ${readLog('write')}`,
      async run(signal) {
        await remote.append({ content: trial.csvOf('post') }, { signal });
        committed.push('post');
        return 'A POST was committed.';
      },
    },
    {
      name: 'upload',
      needs: ['drop', 'post'],
      remedy: `Look for a policy that refuses signed URLs for the landing bucket. ${readLog('write')}`,
      run: async (signal) =>
        (await tryFile(trial, 'upload', signal, () =>
          remote.upload({ content: trial.csvOf('upload') }, { name: 'upload.csv', signal }),
        )) ?? 'A file that was sent to a signed URL was committed.',
    },
  ];
}

export function readChecks(trial: Trial, api: Transport): Check[] {
  return [
    queryCheck(
      trial,
      (sql, signal) => api.send(queryRequest({ sql }, signal), readRowSet<Row>),
      readLog('read'),
    ),
    {
      name: 'large-result',
      needs: ['api', 'permissions'],
      remedy: `Look for a policy that refuses signed URLs for results/ in the lake's bucket. ${readLog('read')}`,
      async run(signal) {
        // The cleanup knows a result by the name of its column.
        const sql = `SELECT repeat('x', 50) AS ${trial.resultColumn} FROM range(${LARGE_ROWS})`;
        const statuses: number[] = [];
        const onAnswer = ({ status }: Response): void => void statuses.push(status);
        const { rows } = await api.send({ ...queryRequest({ sql }, signal), onAnswer }, readRowSet);
        if (statuses[0] === 303 && rows.length === LARGE_ROWS)
          return 'A large result came whole from a signed URL.';
        throw new Error(`A 303 to ${LARGE_ROWS} rows was due, but a ${statuses[0]} gave ${rows.length}.`);
      },
    },
  ];
}

export function athenaChecks(trial: Trial, api: Transport, traces: Traces): Check[] {
  return [
    {
      name: 'glue',
      needs: ['commit'],
      remedy: `If Lake Formation governs the catalog, let the roles of after-commit and watch create databases. ${readLog('after-commit')}`,
      run: (signal) =>
        waitFor(signal, 'The table has no entry in Glue.', async () =>
          (await traces.hasGlueEntry(trial.schema))
            ? "The work after a commit ran, and made the table's Glue entry."
            : undefined,
        ),
    },
    {
      name: 'athena',
      needs: ['glue', 'api'],
      remedy: `Open the newest query of the stack's workgroup in Athena. If Lake Formation governs the catalog, let the role of read select from the lake's databases. ${readLog('read')}`,
      async run(signal) {
        const { database, table } = glueName(trial.parts.gluePrefix ?? '', trial.table);
        const { committed, resultColumn } = trial;
        const sql = `SELECT 1 AS ${resultColumn} FROM ${identifier(database)}.${identifier(table)}
          WHERE name IN (${committed.map(literal).join(', ')})
          HAVING count(*) = ${committed.length} AND count(DISTINCT name) = ${committed.length}`;
        const { rows } = await api.send(queryRequest({ sql, engine: 'athena' }, signal), readRowSet);
        if (rows.length === 1) return 'Athena answered a query on the table.';
        throw new Error('Athena did not find each committed row once.');
      },
    },
  ];
}
