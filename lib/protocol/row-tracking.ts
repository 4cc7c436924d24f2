import type { DomainMetadata } from './actions.ts';
import { type Definition, writerFeatures } from './features.ts';
import { isEnabled } from './properties/properties.ts';

export const ROW_TRACKING_DOMAIN = 'delta.rowTracking';

export function assignsRowIds({ protocol, metadata }: Definition): boolean {
  return (
    writerFeatures(protocol).includes('rowTracking') &&
    !isEnabled(metadata.configuration, 'delta.rowTrackingSuspended')
  );
}

/** The first row id of each new file, and the action that records the highest. */
export function freshRowIds(
  domain: DomainMetadata | undefined,
  rowCounts: readonly number[],
): { baseRowIds: number[]; domainMetadata: DomainMetadata } {
  let highest =
    (JSON.parse(domain?.configuration ?? '{}') as { rowIdHighWaterMark?: number }).rowIdHighWaterMark ?? -1;
  const baseRowIds = rowCounts.map((rows) => (highest += rows) - rows + 1);
  if (!Number.isSafeInteger(highest)) throw new RangeError('Row ids past 2^53 cannot be assigned');
  return {
    baseRowIds,
    domainMetadata: {
      domain: ROW_TRACKING_DOMAIN,
      configuration: JSON.stringify({ rowIdHighWaterMark: highest }),
      removed: false,
    },
  };
}
