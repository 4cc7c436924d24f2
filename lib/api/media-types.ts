import type { Context } from 'hono';
import { accepts } from 'hono/accepts';
import { SiltError } from '../base/errors.ts';
import { type HttpFormat, MEDIA_TYPES } from '../formats/output/media-types.ts';

function formatOf(mediaType: string): HttpFormat | undefined {
  return (Object.keys(MEDIA_TYPES) as HttpFormat[]).find((format) =>
    MEDIA_TYPES[format].some((known) => known === mediaType),
  );
}

export function contentTypeOf(format: HttpFormat): string {
  return format === 'csv' ? 'text/csv; charset=utf-8' : MEDIA_TYPES[format][0];
}

export function acceptedFormat(context: Context): HttpFormat {
  const supports = Object.values(MEDIA_TYPES).flat();
  return formatOf(accepts(context, { header: 'Accept', supports, default: 'application/json' })) ?? 'json';
}

/** The extension that a body's type stands for. With none, as under curl's default type, the content decides. */
export function bodyExtension(contentType = ''): string {
  // RFC 2046 lets raw bytes name their format, which is how text in another encoding passes a gateway.
  const named = /^application\/octet-stream\s*;\s*type="?([^";]+)/i.exec(contentType)?.[1];
  const mediaType = (named ?? contentType).replace(/;.*/s, '').trim().toLowerCase();
  if (mediaType.startsWith('multipart/')) {
    throw new SiltError(
      'invalid_argument',
      'Send the file itself as the body, not as a form. With curl, use --data-binary @file.',
    );
  }
  const format = mediaType === 'text/tab-separated-values' ? 'tsv' : formatOf(mediaType);
  return format ? `.${format}` : '';
}
