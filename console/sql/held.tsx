import { ShieldIcon } from '@primer/octicons-react';
import type { ReactNode } from 'react';
import type { SentWrite } from '../api/sent-writes.ts';
import { Empty } from '../parts/states.tsx';
import { utc } from '../words.ts';

const OUTCOMES: Record<SentWrite['outcome'], [title: string, advice: string]> = {
  done: ['This statement has already run', 'Run would apply it once more.'],
  failed: ['This statement was run, and failed', 'Run starts it over, with any part that had been applied.'],
  stopped: [
    'This statement was stopped',
    'What had committed stays. Run does the rest, and applies nothing twice.',
  ],
  unknown: [
    'This statement may have been applied',
    'No answer came. Run finishes it, and applies nothing twice.',
  ],
};

/** Stands in for the result of a write that came in the address. */
export function Held({ earlier }: { earlier: SentWrite | undefined }): ReactNode {
  if (!earlier) {
    return (
      <Empty icon={ShieldIcon} title="This statement has not been run from here">
        <p>A link runs only SQL that reads tables. Look it over, and press Run if you want it done.</p>
      </Empty>
    );
  }
  const [title, advice] = OUTCOMES[earlier.outcome];
  return (
    <Empty icon={ShieldIcon} title={title}>
      <p>
        This browser sent it at {utc(earlier.sentAt)}. {advice}
      </p>
    </Empty>
  );
}
