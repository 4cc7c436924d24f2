import type { Session } from '../../engine/session.ts';
import { openJson } from '../json/json.ts';
import type { Source, SourceOptions } from '../source.ts';
import { copyEvents, type EventReader } from './events.ts';
import { KeySample } from './key-sample.ts';

/** Events whose rows are JSON objects. `types` says what AWS documents of their keys. */
export async function openJsonEvents(
  session: Session,
  read: EventReader,
  options: SourceOptions,
  types: Pick<Source, 'layout' | 'stated' | 'statedKeys'>,
): Promise<Source> {
  const sample = types.stated && new KeySample();
  const copy = await copyEvents(session, read, options, (row) => sample?.add(row));
  return {
    ...openJson(session, { ...copy, head: Buffer.from('{}\n') }),
    ...copy,
    ...types,
    statedKeys: options.newColumns === 'reject' ? undefined : types.statedKeys,
    keySample: sample?.lines ? await session.newFile(sample.lines) : undefined,
    repair: undefined,
  };
}
