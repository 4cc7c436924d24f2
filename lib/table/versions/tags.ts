// A tag is a table property, so that it is made by a commit and ordered with vacuum's horizon.
import { compareText } from '../../base/collections.ts';
import { SiltError, shown } from '../../base/errors.ts';
import type { Configuration, Metadata } from '../../protocol/actions.ts';

export const TAG_PREFIX = 'silt.tag.';
/** A tag's name must not look like a version or a time. */
export const TAG_NAME = /^\p{L}[\p{L}\p{N}_.-]{0,127}$/u;

export function tagName(text: string): string {
  const name = text.toLowerCase();
  if (TAG_NAME.test(name)) return name;
  throw new SiltError(
    'invalid_name',
    `${shown(name)} cannot name a tag. Start with a letter, and go on with letters, digits and _ . - only.`,
  );
}

export interface Tag {
  name: string;
  version: number;
}

/** The value names the table's id, since another engine's clone copies the properties. */
export function tagProperty({ id }: Metadata, { name, version }: Tag): Configuration {
  return { [TAG_PREFIX + name]: `${version}@${id}` };
}

/** The tags of a table, given the metadata of its newest version. */
export function tagsOf({ id, configuration }: Metadata): Tag[] {
  return Object.entries(configuration)
    .filter(([key, value]) => key.startsWith(TAG_PREFIX) && value.replace(/^\d+@/, '') === id)
    .map(([key, value]) => ({ name: key.slice(TAG_PREFIX.length), version: Number.parseInt(value, 10) }))
    .toSorted((a, b) => a.version - b.version || compareText(a.name, b.name));
}

export function taggedVersion(table: string, metadata: Metadata, name: string): number {
  const tag = tagsOf(metadata).find((candidate) => candidate.name === name.toLowerCase());
  if (tag) return tag.version;
  throw new SiltError(
    'version_not_found',
    `${table} has no tag ${shown(name)}. SHOW TAGS ${table} lists its tags.`,
  );
}
