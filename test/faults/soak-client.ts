// What the soak's kinds of load have in common.
export interface Client {
  name: string;
  everyMs: number;
  act(turn: number): Promise<unknown>;
}

/** Some clients, which keep their own account of what was acknowledged. */
export interface Load {
  clients: Client[];
  /** Throws unless the lake agrees with that account. It is called once the clients have stopped. */
  assertOutcome(): Promise<void>;
}

export type Sql = (text: string) => Promise<any[]>;

/** Old files and log entries go within the run, so that a table's size can level off. */
export const SHORT_RETENTION = `'delta.deletedFileRetentionDuration' = 'interval 2 minutes',
  'delta.logRetentionDuration' = 'interval 2 minutes'`;

export const range = (first: number, count: number) =>
  Array.from({ length: count }, (_, index) => first + index);
