// What a Delta Sharing request may say. A field that is not known is passed over, as the protocol has it.
import * as z from 'zod';
import { compareText } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { Refusal } from '../../sharing/grants.ts';
import { count } from '../fields.ts';

const PAGE_SIZE = 500;

/** Clients send null for what they leave out. */
function optional<T>(schema: z.ZodType<T>): z.ZodType<T | undefined> {
  return schema.nullish().transform((value) => value ?? undefined);
}

const whole = optional(z.union([z.int().min(0), count], 'must be a whole number from 0'));
const flag = optional(z.union([z.boolean(), z.stringbool()]));
const time = optional(
  z
    .string()
    .transform((text) => text.replace(' ', 'T'))
    .pipe(z.iso.datetime({ offset: true, local: true, error: 'must be a time such as 2026-12-01T10:00:00Z' }))
    .transform((text) => Date.parse(/(Z|[+-]\d\d:\d\d)$/.test(text) ? text : `${text}Z`)),
);

export const VERSION_REQUEST = z.object({ startingTimestamp: time });
export const TRAVEL = z.object({ version: whole, timestamp: time });
const STREAM = { startingVersion: whole, endingVersion: whole, includeHistoricalProtocol: flag };
export const RANGE = z.object({ ...STREAM, startingTimestamp: time, endingTimestamp: time });
export const QUERY = TRAVEL.extend({
  ...STREAM,
  predicateHints: optional(z.array(z.string())).catch(undefined),
  jsonPredicateHints: optional(z.string()).catch(undefined),
  limitHint: whole.catch(undefined),
});
const PAGE = z.object({ maxResults: whole, pageToken: optional(z.string()) });

export function parsed<T>(schema: z.ZodType<T>, value: unknown): T {
  const { success, data, error } = schema.safeParse(value);
  if (success) return data;
  const faults = error.issues.map(({ path, message }) => `${path.join('.') || 'The body'}: ${message}.`);
  throw new Refusal(400, faults.join(' '));
}

/** A token names the first item still to come, so that a change between two pages makes none be missed or repeated. */
export async function pageOf<T extends { name: string; schema?: string }>(
  all: readonly T[],
  query: Record<string, string>,
  isListed = async (_: T): Promise<boolean> => true,
): Promise<{ items: T[]; nextPageToken?: string }> {
  const { maxResults = PAGE_SIZE, pageToken } = parsed(PAGE, query);
  const keyOf = ({ schema = '', name }: T): string => `from ${schema} ${name}`;
  const start = Buffer.from(pageToken ?? '', 'base64url').toString();
  if (pageToken && !start.startsWith('from '))
    throw new Refusal(400, 'pageToken must be the nextPageToken of an earlier answer.');
  const rest = all
    .filter((item) => compareText(keyOf(item), start) >= 0)
    .toSorted((a, b) => compareText(keyOf(a), keyOf(b)));
  const page = rest.splice(0, Math.min(maxResults, PAGE_SIZE));
  const listed = await inParallel(page, isListed);
  return {
    items: page.filter((_, index) => listed[index]),
    nextPageToken: rest[0] && Buffer.from(keyOf(rest[0])).toString('base64url'),
  };
}
