// Google's SDK reads answers with node-fetch 2, which waits for ever where the connection closes halfway through one.
import { subscribe } from 'node:diagnostics_channel';
import type { ClientRequest, IncomingMessage } from 'node:http';

/** The requests of a client with this user agent fail instead. Those of a program that uses us are left alone. */
export const USER_AGENT = 'siltlake';

subscribe('http.client.response.finish', (message) => {
  const { request, response } = message as { request: ClientRequest; response: IncomingMessage };
  if (String(request.getHeader('user-agent')).startsWith(`${USER_AGENT} gcloud-node`))
    response.once('error', (error) => request.emit('error', error));
});
