import type { Runtime } from '../../base/runtime.ts';
import { BucketStore } from '../bucket-store.ts';
import type { ObjectStore } from '../object-store.ts';
import { prefixed } from '../prefixed.ts';
import { WebHdfsBucket } from './webhdfs-bucket.ts';
import type { HdfsPlace } from './webhdfs-url.ts';

/** A function is outside the cluster's network, and would wait for each connection until its time ran out. */
const neverSent: typeof fetch = () =>
  Promise.reject(new Error("the stack's functions do not reach Hadoop; use silt on a machine that does"));

export function webHdfsStore(
  { cluster, prefix }: HdfsPlace,
  runtime: Runtime,
  isInFunction = false,
): ObjectStore {
  const store = new BucketStore(new WebHdfsBucket(cluster, isInFunction ? neverSent : fetch), runtime);
  return prefix ? prefixed(store, prefix) : store;
}
