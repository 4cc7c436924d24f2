import type { Claim, CommitLock } from '../../lib/storage/commit-lock.ts';

/** A lock table whose rows never expire. */
export function memoryLock(): CommitLock {
  const tables = new Map<string, Map<string, Claim>>();
  const claimsOf = (table: string) => tables.get(table) ?? tables.set(table, new Map()).get(table)!;
  return {
    newest: async (table) => claimsOf(table).get([...claimsOf(table).keys()].toSorted().at(-1) ?? ''),
    async claim(table, claim) {
      if (!claimsOf(table).has(claim.fileName)) claimsOf(table).set(claim.fileName, claim);
      return claimsOf(table).get(claim.fileName)!;
    },
    complete: async (table, claim) =>
      void claimsOf(table).set(claim.fileName, { ...claim, isComplete: true }),
    describe: (table) => `the claims of ${table}`,
  };
}
