export function parseS3Url(url: string): { scheme: string; bucket: string; prefix: string } | undefined {
  const [, scheme, bucket, path] = /^(s3[an]?):\/\/([^/]+)\/*(.*?)\/*$/.exec(url) ?? [];
  return scheme && bucket ? { scheme, bucket, prefix: path ? `${path}/` : '' } : undefined;
}
