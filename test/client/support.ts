import { createClient, type ClientOptions } from '../../client/index.ts';
import { createApp } from '../../lib/api/app.ts';
import { testLake } from '../support/lake.ts';

/** Stands between a client and the API. `pass` has the API answer. */
export type Network = (request: Request, pass: () => Promise<Response>) => Promise<Response>;

export function testClient(setup: Parameters<typeof testLake>[0] = {}, options: Partial<ClientOptions> = {}) {
  const t = testLake(setup);
  const app = createApp(t.lake, { onError: () => undefined });
  const requests: Request[] = [];
  const wire: { network: Network } = { network: (_, pass) => pass() };
  const client = createClient({
    url: 'http://127.0.0.1:1',
    fetch: (url, init) => {
      const request = new Request(url, init);
      requests.push(request);
      return wire.network(request.clone(), async () => app.fetch(request));
    },
    ...options,
  });
  /** The API does the first request whose body holds `text`, and its answer is lost. */
  const loseAnswerTo = (text: string) => {
    let isLost = false;
    wire.network = async (request, pass) => {
      const response = await pass();
      if (isLost || !(await request.text()).includes(text)) return response;
      isLost = true;
      await response.body?.cancel();
      throw new TypeError('fetch failed');
    };
  };
  return { ...t, client, requests, wire, loseAnswerTo };
}

export const ENDLESS = 'SELECT max(hash(range)) FROM range(1000000000000)';
