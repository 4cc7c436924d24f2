import { httpHandler } from './http.ts';

// A write outlives the gateway's 29 s, and a repeat with its key then finds it done.
export const handler = httpHandler({ queryTimeMs: 200_000 });
