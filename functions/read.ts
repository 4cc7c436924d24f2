// The Lambda function behind the HTTP routes that only read.
import { httpHandler } from './http.ts';

// The gateway gives up at 29 s. A query times out before that, so that the caller gets a proper error.
export const handler = httpHandler({ queryTimeMs: 25_000 });
