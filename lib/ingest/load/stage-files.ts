// Stages the files of some claims. A claim is staged whole or not at all.
import { inParallel } from '../../base/concurrency.ts';
import { hasCode, type SiltError } from '../../base/errors.ts';
import { badFile } from '../../formats/source.ts';
import type { Add } from '../../protocol/actions.ts';
import type { OpenReceipt } from './open-receipt.ts';
import type { ContentFile } from './content.ts';
import { namesOf, withRowsThatStay } from '../growth/growth.ts';
import type { Input } from '../schema/input.ts';
import { type BadRow, splitBadRows } from '../quarantine/split-bad-rows.ts';
import { asFault, type StageOptions, Stager, type StagedRows } from '../convert/stage.ts';
import { type InputFile, openInput } from '../target.ts';
import type { LoadAttempt } from './load-attempt.ts';
import { assertFilled } from '../landing/unfinished.ts';

export interface StagedPart extends ContentFile {
  /** Absent for a file of no bytes among others, which Spark writes for an empty partition. */
  input?: Input;
  fault?: SiltError;
  /** Its fault is that it is not all there, which is no single row's. */
  isUnfilled?: boolean;
  badRows: BadRow[];
}

type OpenedPart = StagedPart & { opens: InputFile };

export interface StagedDeliveries {
  written: StagedRows;
  /** The claims that are sound, oldest first. */
  parts: Map<OpenReceipt, StagedPart[]>;
  /** The data files of a split file, which its tasks have stored. */
  stored?: { adds: Add[]; ingestedMs: number };
}

/**
 * Rejects the claims that are not sound. Undefined where none is left, or where `takesOver` has agreed to see to
 * a grown file whose new rows do not all fit.
 */
export async function stageDeliveries(
  attempt: LoadAttempt,
  batch: OpenReceipt[],
  options: Pick<StageOptions, 'kept' | 'ingestedAtMs'>,
  takesOver?: (claim: OpenReceipt) => Promise<boolean>,
): Promise<StagedDeliveries | undefined> {
  const { session, table, target, claims } = attempt;
  const [first] = batch;
  if (first?.parcel.split) {
    const reject = (error: unknown): Promise<undefined> =>
      claims.reject(first, asFault(error)).then(() => undefined);
    return first.parcel.split.stage(attempt, first, options).catch(reject);
  }
  const parts = new Map(
    batch.map((claim) => [
      claim,
      claim.content.parts.map((part): OpenedPart => ({
        ...part,
        opens: { ...namesOf(claim, part.file), path: part.path, resumeAt: claim.resumeAt },
        badRows: [],
      })),
    ]),
  );
  for (const [{ parcel }, own] of parts) {
    for (const part of own.filter(
      ({ object }) => object.size > 0 || own.every((other) => other.object.size === 0),
    )) {
      const unfilled = await assertFilled(parcel, part, target.settings.encoding).catch(asFault);
      part.isUnfilled = !!unfilled;
      const file = { ...part.opens, unpacked: await part.unpack() };
      const input = unfilled ?? (await openInput(session, table, target, file).catch(asFault));
      Object.assign(part, input instanceof Error ? { fault: input } : { input });
    }
  }
  const all = [...parts.values()].flat();
  const isOneExport = batch.some(({ content }) => content.belongs);
  const stage = async (): Promise<StagedRows | undefined> => {
    const stager = new Stager(session, {
      ...target,
      ...options,
      runtime: table.runtime,
      firstLook: 'sample',
      isOneExport,
    });
    const { written, rejected } = await stager.stage(
      all.flatMap(({ input, fault }) => (input && !fault ? [input] : [])),
    );
    for (const part of all) part.fault ??= part.input && rejected.get(part.input);
    return written;
  };
  const siftPart = async (part: OpenedPart): Promise<boolean> => {
    const sifted = await splitBadRows(session, table, target, part.opens).catch(asFault);
    // The first fault names its line, where the engine's would not.
    if (sifted instanceof Error) part.fault = hasCode(sifted, 'query_failed') ? part.fault : sifted;
    else if (sifted.badRows.length > 0) Object.assign(part, sifted, { fault: undefined });
    return !part.fault;
  };

  let written = await stage();
  for (const [claim, own] of parts)
    if (
      claim.resumeAt &&
      own.some(({ fault, isUnfilled }) => fault && !isUnfilled) &&
      (await takesOver?.(claim))
    )
      return undefined;
  const { quarantinesRows } = target.settings;
  const unsound = quarantinesRows ? all.filter(({ fault, isUnfilled }) => fault && !isUnfilled) : [];
  if ((await inParallel(unsound, siftPart, 1)).includes(true)) written = await stage();
  // Rows are sifted by the table's columns, so those that misfit a neighbour's new column wait until it is there.
  const mayWait =
    quarantinesRows &&
    !isOneExport &&
    written &&
    written.definition.metadata.schemaString !== target.definition.metadata.schemaString;
  for (const [claim, own] of parts) {
    if (own.every(({ input, fault }) => !fault && (!input || written?.loaded.has(input)))) continue;
    parts.delete(claim);
    const culprit = own.find(({ fault }) => fault);
    if (culprit?.fault && !mayWait)
      await claims.reject(claim, withRowsThatStay(culprit.fault, claim), culprit.file);
    else if (isOneExport)
      await claims.reject(
        claim,
        badFile("Its folder's files need types that do not go together. Export them again with one schema."),
      );
  }
  return written && parts.size > 0 ? { written, parts } : undefined;
}
