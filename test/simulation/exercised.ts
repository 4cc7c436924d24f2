import { FAULTS } from './faults.ts';

/** What enough seeds must meet between them. A run that misses one has gone blind to it. */
export const EXERCISED = [
  ...FAULTS,
  'freeze of hours or days',
  'skewed clock',
  'expired lock entry',
  'repeated event',
  'reordered event',
  'repeated key',
  'lost race for a version',
  'lost race for a claim',
  'lost compare-and-swap',
  'lease taken',
  'write acknowledged',
  'write refused',
  'file landed',
  'bad file landed',
  'file grown',
  'job succeeded',
  'job cancelled',
  ...['nothing', 'table', 'view', 'registered'].map((holder) => `name passed to: ${holder}`),
  ...['WRITE', 'UPDATE', 'MERGE', 'OPTIMIZE', 'VACUUM', 'refresh', 'foreign'].map(
    (kind) => `commit: ${kind}`,
  ),
  'checkpoint',
  'file vacuumed',
  'log entry cleaned',
  'request body',
  'read',
  'read of changes',
  'read of an old version',
];
