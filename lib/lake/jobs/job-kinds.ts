import type { JobKind } from '../../jobs/job.ts';
import { OPTIMIZE } from '../../maintenance/optimize/job.ts';
import { VACUUM } from '../../maintenance/vacuum/vacuum.ts';
import { DEEP_CLONE } from '../../table/versions/deep-clone.ts';
import { EDIT_ROWS } from '../../table/rows/job.ts';

/** Every kind of job, so that any process can run the tasks of a stored plan. */
export const JOB_KINDS: JobKind[] = [DEEP_CLONE, OPTIMIZE, VACUUM, EDIT_ROWS];
