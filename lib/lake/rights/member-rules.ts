// Says which calls of the library are open to users.
import type { LakeConnections } from '../connections/lake-connections.ts';
import type { LakeJobs } from '../jobs/lake-jobs.ts';
import type { LakeFiles } from '../lake-files.ts';
import type { LakeIceberg } from '../lake-iceberg.ts';
import type { LakeMaintenance } from '../lake-maintenance.ts';
import type { LakePipelines } from '../lake-pipelines.ts';
import type { LakeTests } from '../lake-tests.ts';
import type { LakeStatus } from '../status/lake-status.ts';
import type { LakeTable } from '../table/lake-table.ts';
import type { Transfers } from '../transfers.ts';
import type { MemberRules } from './restrict.ts';
import type { LakeAudit } from './lake-audit.ts';

/** `lake.ts` imports this file, so it is there that these are checked against the members of `Lake`. */
export const LAKE_RULES = {
  user: 'user',
  limits: 'user',
  table: 'user',
  tables: 'user',
  sql: 'user',
  arrow: 'user',
  sqlAs: 'user',
  connect: 'user',
  transaction: 'user',
  listAs: 'user',
  import: 'user',
  close: 'user',
  files: 'user',
  transfers: 'user',
  jobs: 'user',
  connections: 'user',
  pipelines: 'user',
  maintenance: 'user',
  tests: 'user',
  status: 'user',
  audit: 'user',
  iceberg: 'user',
  definitions: 'internal',
  sharing: 'internal',
  outside: 'internal',
  check: 'owner',
  afterCommit: 'owner',
  settled: 'owner',
  as: 'owner',
  authenticate: 'owner',
  asPrincipal: 'owner',
} as const;

export const TABLE_RULES: MemberRules<LakeTable> = {
  append: 'user',
  overwrite: 'user',
  upsert: 'user',
  consume: 'user',
  read: 'user',
  readAs: 'user',
  changesAs: 'user',
  dataset: 'user',
  export: 'user',
  describe: 'user',
  statistics: 'user',
  stream: 'user',
  lineage: 'user',
  history: 'user',
};

export const FILE_RULES: MemberRules<LakeFiles> = {
  ingest: 'user',
  dryRun: 'user',
  drop: 'user',
  loads: 'user',
  retry: 'user',
  unload: 'user',
  landing: 'internal',
  departures: 'internal',
  unannounced: 'internal',
  unhandled: 'internal',
  receive: 'owner',
  router: 'owner',
  land: 'owner',
  landAlone: 'owner',
  sweep: 'owner',
  sweepRejections: 'owner',
};

export const TRANSFER_RULES: MemberRules<Transfers> = {
  links: 'user',
  patienceMs: 'user',
  signsUrls: 'user',
  upload: 'user',
  destinationOf: 'user',
  receive: 'user',
  resultUrl: 'user',
};

export const JOB_RULES: MemberRules<LakeJobs> = {
  sql: 'user',
  get: 'user',
  list: 'user',
  wait: 'user',
  rowsOf: 'user',
  dismiss: 'user',
  cancel: 'user',
  worker: 'internal',
  scheduler: 'internal',
  backfill: 'owner',
  apply: 'owner',
  split: 'owner',
  test: 'owner',
  maintainedTables: 'owner',
  openMaintenance: 'owner',
  runMaintenance: 'owner',
  resume: 'owner',
  expire: 'owner',
  close: 'owner',
};

export const CONNECTION_RULES: MemberRules<LakeConnections> = {
  connect: 'user',
  create: 'user',
  get: 'user',
  sql: 'user',
  cancel: 'user',
  close: 'user',
  closeAll: 'user',
  hold: 'user',
};

export const PIPELINE_RULES: MemberRules<LakePipelines> = {
  lineage: 'user',
  follow: 'owner',
  heldBack: 'owner',
  settled: 'owner',
  add: 'internal',
};

export const ICEBERG_RULES: MemberRules<LakeIceberg> = { tables: 'user', load: 'user', faultOf: 'owner' };

export const MAINTENANCE_RULES: MemberRules<LakeMaintenance> = {
  health: 'user',
  failures: 'user',
  run: 'owner',
  runAll: 'owner',
};

export const TEST_RULES: MemberRules<LakeTests> = {
  run: 'user',
  follow: 'owner',
  settled: 'owner',
  catchUp: 'owner',
  add: 'internal',
};

export const STATUS_RULES: MemberRules<LakeStatus> = { problems: 'user', lateFeeds: 'owner' };

export const AUDIT_RULES: MemberRules<LakeAudit> = { recordRefusal: 'user', flush: 'user', tidy: 'owner' };
