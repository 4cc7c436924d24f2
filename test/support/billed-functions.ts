// The functions of a deployed lake, each with a process's memory of its own, over one bucket and lock table in memory.
import { tmpdir } from 'node:os';
import { setTimeout } from 'node:timers/promises';
import { DEFAULT_LIMITS } from '../../lib/base/limits.ts';
import { Lake } from '../../lib/lake/lake.ts';
import { localElsewhere } from '../../lib/storage/elsewhere.ts';
import { storesIn } from '../../lib/storage/lake-storage.ts';
import { hurriedRuntime } from './faults.ts';
import { memoryLock } from './memory-lock.ts';
import { MemoryStore } from './memory-store.ts';

const REQUESTS: Record<string, string> = {
  head: 'GET',
  get: 'GET',
  getRange: 'GET',
  download: 'GET',
  list: 'LIST',
  listFolders: 'LIST',
  put: 'PUT',
  putFrom: 'PUT',
  create: 'PUT',
  createFrom: 'PUT',
  swap: 'PUT',
  delete: 'DELETE',
  newest: 'QUERY',
  claim: 'PUTITEM',
  complete: 'PUTITEM',
};

export function billedFunctions() {
  const runtime = hurriedRuntime();
  const [store, lock] = [new MemoryStore(runtime), memoryLock()];
  const log: string[] = [];
  const lakes: Lake[] = [];
  let latencyMs = 0;
  const logged = <T extends object>(service: T): T =>
    new Proxy(service, {
      get(target: any, method: string) {
        if (typeof target[method] !== 'function') return target[method];
        if (!REQUESTS[method]) return target[method].bind(target);
        const request = async (...args: any[]) => {
          log.push(`${REQUESTS[method]} ${service === lock ? 'lock' : (args[0].key ?? args[0])}`);
          if (latencyMs > 0) await setTimeout(latencyMs);
          return target[method](...args);
        };
        async function* listing(...args: any[]) {
          yield* await request(...args);
        }
        return method === 'list' ? listing : request;
      },
    });
  return {
    runtime,
    /** The bucket, as a user reaches it. These requests are not logged. */
    store,
    /** A function that has just started. */
    start() {
      const lake = new Lake({
        stores: { ...storesIn(logged(store), localElsewhere(runtime)), lock: logged(lock) },
        runtime,
        limits: DEFAULT_LIMITS,
        scratchFolder: tmpdir(),
        hasCommitEvents: true,
        onWarning: (message) => console.warn(message),
      });
      lakes.push(lake);
      return lake;
    },
    /** Each request that `work` makes, as `GET key`. Each takes `eachMs`. */
    async requestsOf(work: () => Promise<unknown>, eachMs = 0) {
      const first = log.length;
      latencyMs = eachMs;
      await work().finally(() => (latencyMs = 0));
      return log.slice(first);
    },
    async close() {
      for (const lake of lakes) await lake.close();
    },
  };
}
