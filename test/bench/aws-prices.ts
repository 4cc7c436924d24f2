/** Dollars per million, at list prices in us-east-1 on arm64. Deleting from S3 is free. */
export const PRICES = {
  'S3 PUT/LIST': 5,
  'S3 GET': 0.4,
  'DynamoDB writes': 0.625,
  'DynamoDB reads': 0.125,
  SQS: 0.4,
  'Lambda calls': 0.2,
  'API calls': 1,
  'GB-seconds': 13.3,
};

/** What an idle lake uses: dollars for one, and how many are free each month, however old the account is. */
export const MONTHLY_PRICES = {
  'metrics that alarms watch': [0.1, 10],
  dashboards: [3, 3],
  'GB of logs': [0.5, 5],
  'SQS polls': [PRICES.SQS / 1e6, 1e6],
  'S3 PUT/LIST': [PRICES['S3 PUT/LIST'] / 1e6, 0],
  'S3 GET': [PRICES['S3 GET'] / 1e6, 0],
  'DynamoDB reads': [PRICES['DynamoDB reads'] / 1e6, 0],
  'DynamoDB writes': [PRICES['DynamoDB writes'] / 1e6, 0],
  'Glue requests': [1 / 1e6, 1e6],
  'state transitions': [25 / 1e6, 4000],
  'Lambda calls': [PRICES['Lambda calls'] / 1e6, 1e6],
  'GB-seconds': [PRICES['GB-seconds'] / 1e6, 400_000],
} as const;
