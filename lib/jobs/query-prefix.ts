/** The id of a job that only reads starts with this letter, which no other id has. IAM goes by it too. */
export const QUERY_JOB_PREFIX = 'q';
