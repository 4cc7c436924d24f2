import { httpHandler } from './http.ts';

// The gateway gives up at 29 s. A query that stops before that can say why.
export const handler = httpHandler({ queryTimeMs: 25_000 });
