/** Each format's media types; the first is the one that an answer carries. */
export const MEDIA_TYPES = {
  json: ['application/json'],
  jsonl: [
    'application/x-ndjson',
    'application/jsonl',
    'application/ndjson',
    'application/x-jsonlines',
    'application/jsonlines',
  ],
  csv: ['text/csv'],
  arrow: ['application/vnd.apache.arrow.stream', 'application/vnd.apache.arrow.file'],
  parquet: ['application/vnd.apache.parquet', 'application/x-parquet', 'application/parquet'],
} as const;

export type HttpFormat = keyof typeof MEDIA_TYPES;
