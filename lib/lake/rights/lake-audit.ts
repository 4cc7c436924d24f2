import { tidyAudit } from '../../catalog/audit/days.ts';
import type { Resolver } from '../../catalog/resolver.ts';

/** Looks after the audit trail, which SQL reads as `information_schema.audit`. */
export class LakeAudit {
  readonly #resolver: Resolver;

  constructor(resolver: Resolver) {
    this.#resolver = resolver;
  }

  /** Records that this lake's user was refused something that is about no table. */
  recordRefusal(action: string): void {
    this.#resolver.audit(action, 'refused');
  }

  /** Stores the events that this process still holds. It never rejects. */
  flush(): Promise<void> {
    return this.#resolver.services.audit.flush();
  }

  /** Merges the trail's small files, and deletes the days that are past its retention. */
  tidy(): Promise<void> {
    return tidyAudit(this.#resolver);
  }
}
