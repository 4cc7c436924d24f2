// The Lambda function behind the HTTP routes that write.
import { httpHandler } from './http.ts';

// Slow SQL goes on as a job. A POST of rows may outlast the gateway's 29 s; a retry with its idempotency key
// then finds it committed.
export const handler = httpHandler({ queryTimeMs: 200_000 });
