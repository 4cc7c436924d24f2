import type { ReactNode } from 'react';
import { caller } from '../api/caller.ts';

/** A schedule or test runs with the rights of whoever last saved it. */
export function Takeover({ creator }: { creator: string | null | undefined }): ReactNode {
  if (!creator || creator === caller().name) return null;
  return (
    <p className="banner">{creator} made this. Once you save it, it is yours, and runs with your rights.</p>
  );
}
