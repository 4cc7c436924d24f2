/** Something that needs a person's attention. */
export interface Problem {
  kind:
    | 'rejected_file'
    | 'late_feed'
    | 'dead_letters'
    | 'failed_job'
    | 'failed_maintenance'
    | 'failed_refresh'
    | 'failed_schedule'
    | 'failed_test'
    | 'erased_rows'
    | 'unfinished_purge'
    | 'unpublished_table'
    | 'unreadable_table'
    | 'unreadable_settings';
  /** This names the file, table, queue, job, schedule or test. */
  subject: string;
  table: string | null;
  since: string | null;
  /** This says what is wrong, and what mends it. */
  detail: string;
}
