import { shown, SiltError } from '../../base/errors.ts';

export interface HdfsPlace {
  /** This is `webhdfs://host:port`, or with `swebhdfs` for TLS. */
  cluster: string;
  /** It is empty, or ends in `/`. */
  prefix: string;
}

const CLUSTER = /^(s?webhdfs:\/\/(?:[\w.-]+|\[[\d:a-f]+\]):\d{1,5})(?:\/+(.*?)\/*)?$/s;

export function isWebHdfsUrl(url: string | undefined): boolean {
  return /^s?webhdfs:/.test(url ?? '');
}

/** Gives undefined where the URL is not one of Hadoop's. */
export function parseWebHdfsUrl(url: string): HdfsPlace | undefined {
  if (!/^(s?web)?hdfs:/.test(url)) return undefined;
  const [, cluster, path = ''] = CLUSTER.exec(url) ?? [];
  const prefix = path && `${path}/`;
  // A query would be a pasted token, which must be neither stored nor shown.
  if (cluster && !url.includes('?') && !/(^|\/)\.{0,2}\//.test(prefix)) return { cluster, prefix };
  throw new SiltError(
    'invalid_argument',
    `${shown(url.replace(/\?.*/s, '?…'))} is not of the form webhdfs://host:port/path. Give the NameNode's HTTP port, which is usually 9870. Credentials go in the environment.`,
  );
}
