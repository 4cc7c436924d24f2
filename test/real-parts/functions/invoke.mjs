// Calls the handler in the file that it is given with the event on stdin, and prints the answer as its last line.
import { json } from 'node:stream/consumers';

const { handler } = await import(process.argv[2]);
const context = { functionName: 'arm64', awsRequestId: 'request', getRemainingTimeInMillis: () => 900_000 };
const answer = await handler(await json(process.stdin), context);
process.stdout.write(`${JSON.stringify({ arch: process.arch, node: process.version, answer })}\n`, () =>
  process.exit(),
);
