// Google's SDK reads responses with node-fetch 2, which waits for ever if the connection closes in the middle of one.
// The SDK exposes neither its requests nor its HTTP agent, so the only public way to reach them is Node's
// diagnostics channel. That channel reports every response in the process.
import { subscribe } from 'node:diagnostics_channel';
import type { ClientRequest, IncomingMessage } from 'node:http';

/** Only requests with this user agent are made to fail. Those of a program that embeds Siltlake are left alone. */
export const USER_AGENT = 'siltlake';

subscribe('http.client.response.finish', (message) => {
  const { request, response } = message as { request: ClientRequest; response: IncomingMessage };
  if (String(request.getHeader('user-agent')).startsWith(`${USER_AGENT} gcloud-node`))
    response.once('error', (error) => request.emit('error', error));
});
