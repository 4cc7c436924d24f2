// Converts deliveries to Parquet on the scratch disk. A delivery, even a folder, is staged whole or not at all.
import { inParallel } from '../../base/concurrency.ts';
import { hasCode } from '../../base/errors.ts';
import { badFile } from '../../formats/source.ts';
import { HANDED_OVER } from '../../jobs/job.ts';
import type { OpenReceipt } from './open-receipt.ts';
import { namesOf, withRowsThatStay } from '../growth/growth.ts';
import { splitBadRows } from '../quarantine/split-bad-rows.ts';
import { asFault, type StageOptions, Stager, type StagedRows } from '../convert/stage.ts';
import { type InputFile, openInput } from '../target.ts';
import type { LoadAttempt, StagedDeliveries, StagedPart } from './load-attempt.ts';
import { assertFilled } from '../landing/unfinished.ts';
import { loadMisfit } from '../split/large-edit.ts';
import { SplitFile } from '../split/split-file.ts';

type OpenedPart = StagedPart & { opens: InputFile };

/**
 * Rejects the files that are not sound. Undefined where none is left, or where `takesOver` has agreed to see to
 * a grown file whose new rows do not all fit.
 */
export async function stageDeliveries(
  attempt: LoadAttempt,
  batch: OpenReceipt[],
  staging: Pick<StageOptions, 'kept' | 'ingestedAtMs'>,
  takesOver?: (opened: OpenReceipt) => Promise<boolean>,
): Promise<StagedDeliveries | undefined> {
  const { session, table, target, outcomes, headStart, job } = attempt;
  const findMisfit: StageOptions['findMisfit'] = (kept, values) => loadMisfit(attempt, kept, values);
  const options = { ...staging, findMisfit };
  const [first] = batch;
  if (first?.delivery.split instanceof SplitFile) {
    const reject = (error: unknown): Promise<undefined> =>
      outcomes.reject(first, asFault(error)).then(() => undefined);
    const staged = await first.delivery.split.stage(attempt, first, options).catch(reject);
    if (staged !== HANDED_OVER) return staged;
    // Its receipt stays open and pending, and the job's next pass loads it again.
    first.delivery.answer = [];
    return undefined;
  }
  const parts = new Map(
    batch.map((opened) => [
      opened,
      opened.content.parts.map((part): OpenedPart => ({
        ...part,
        opens: { ...namesOf(opened, part.file), path: part.path, resumeAt: opened.resumeAt },
        badRows: [],
      })),
    ]),
  );
  for (const [{ delivery }, own] of parts) {
    for (const part of own.filter(
      ({ object }) => object.size > 0 || own.every((other) => other.object.size === 0),
    )) {
      const unfilled = await assertFilled(delivery, part, target.settings.encoding).catch(asFault);
      part.isUnfilled = !!unfilled;
      const file = { ...part.opens, unpacked: await part.unpack(), defersCheck: true };
      const input =
        unfilled ??
        headStart?.takeInput(file) ??
        (await openInput(session, table, target, file).catch(asFault));
      Object.assign(part, input instanceof Error ? { fault: input } : { input });
    }
  }
  const all = [...parts.values()].flat();
  const isOneExport = batch.some(({ content }) => content.belongs);
  const stage = async (): Promise<StagedRows | undefined> => {
    const stager = new Stager(session, {
      ...target,
      ...options,
      runtime: job?.repeatable(table.runtime, attempt.base) ?? table.runtime,
      firstLook: 'sample',
      isOneExport,
      text: headStart?.text,
    });
    const { written, rejected } = await stager.stage(
      all.flatMap(({ input, fault }) => (input && !fault ? [input] : [])),
    );
    for (const part of all) part.fault ??= part.input && rejected.get(part.input);
    return written;
  };
  const splitBadRowsOf = async (part: OpenedPart): Promise<boolean> => {
    const split = await splitBadRows(session, table, target, part.opens).catch(asFault);
    // The first fault names its line, where the engine's would not.
    if (split instanceof Error) part.fault = hasCode(split, 'query_failed') ? part.fault : split;
    else if (split.badRows.length > 0) Object.assign(part, split, { fault: undefined });
    return !part.fault;
  };

  let written = await stage();
  for (const [opened, own] of parts)
    if (
      opened.resumeAt &&
      own.some(({ fault, isUnfilled }) => fault && !isUnfilled) &&
      (await takesOver?.(opened))
    )
      return undefined;
  const { quarantinesRows } = target.settings;
  const unsound = quarantinesRows ? all.filter(({ fault, isUnfilled }) => fault && !isUnfilled) : [];
  if ((await inParallel(unsound, splitBadRowsOf, 1)).includes(true)) written = await stage();
  // Rows are checked by the table's columns, so those that misfit a neighbour's new column wait until it is there.
  const mayWait =
    quarantinesRows &&
    !isOneExport &&
    written &&
    written.definition.metadata.schemaString !== target.definition.metadata.schemaString;
  for (const [opened, own] of parts) {
    if (own.every(({ input, fault }) => !fault && (!input || written?.loaded.has(input)))) continue;
    parts.delete(opened);
    const culprit = own.find(({ fault }) => fault);
    if (culprit?.fault && !mayWait)
      await outcomes.reject(opened, withRowsThatStay(culprit.fault, opened), culprit.file);
    else if (isOneExport)
      await outcomes.reject(
        opened,
        badFile("Its folder's files need types that do not go together. Export them again with one schema."),
      );
  }
  return written && parts.size > 0 ? { written, parts } : undefined;
}
