// The benchmark uses this too, so nothing here imports vitest.
import type { ObjectStore } from '../../lib/storage/object-store.ts';

const KEYS_PER_PAGE = 1000;

/** Notes each request as `<method> <key>`. As in a bucket, a listing takes one for each thousand keys. */
export function countedStore(inner: ObjectStore) {
  const requests: string[] = [];
  async function* list(prefix: string, startAfter?: string) {
    let count = 0;
    requests.push(`list ${prefix}`);
    for await (const object of inner.list(prefix, startAfter)) {
      if (count > 0 && count % KEYS_PER_PAGE === 0) requests.push(`list ${prefix}`);
      count++;
      yield object;
    }
  }
  const store = new Proxy(inner, {
    get(target: any, method: string) {
      if (typeof target[method] !== 'function') return target[method];
      if (method === 'url') return target.url.bind(target);
      if (method === 'list') return list;
      return (...args: any[]) => {
        requests.push(`${method} ${args[0].key ?? args[0]}`);
        return target[method](...args);
      };
    },
  }) as ObjectStore;
  /** The requests that `work` makes. */
  const requestsOf = async (work: () => Promise<unknown>) => {
    requests.length = 0;
    await work();
    return requests.splice(0);
  };
  return { store, requestsOf };
}
