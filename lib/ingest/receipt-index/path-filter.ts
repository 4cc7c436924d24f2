// A Bloom filter for each page of the index, by which a path is found without reading every page.
import { createHash } from 'node:crypto';
import { folderOf, partFoldersOf } from '../landing/landing-path.ts';
import type { Row } from './rows.ts';

/** With the eight bits that each term sets, about one page in 2,000 is read in vain. */
const BYTES_PER_TERM = 2;

/** Finds the files, and the markers' folders, whose path is this, or ends in it after a slash. */
export function pathTerm(end: string): string {
  return `file ${end}`;
}

/** Finds the markers that load this folder. */
export function markerTerm(folder: string): string {
  return `marker ${folder}`;
}

function termsOf({ entries }: Row): string[] {
  return entries.flatMap(({ file = '', parts }) => [
    ...(parts ? partFoldersOf(file).map(markerTerm) : []),
    ...[file, ...(parts ? [folderOf(file).slice(0, -1), ...parts.map((part) => part.file)] : [])].flatMap(
      (path) => path.split('/').map((_, index, segments) => pathTerm(segments.slice(index).join('/'))),
    ),
  ]);
}

function hashesOf(term: string): number[] {
  const digest = createHash('sha256').update(term).digest();
  return Array.from({ length: 8 }, (_, index) => digest.readUInt32LE(index * 4));
}

/** In base64. */
export function filterOf(rows: readonly Row[]): string {
  const terms = new Set(rows.flatMap(termsOf));
  const bits = Buffer.alloc(Math.max(8, terms.size * BYTES_PER_TERM));
  for (const term of terms)
    for (const hash of hashesOf(term)) {
      const offset = (hash >>> 3) % bits.length;
      bits.writeUInt8(bits.readUInt8(offset) | (1 << (hash & 7)), offset);
    }
  return bits.toString('base64');
}

/** Gives a test of whether a filter may hold one of the terms. A missing filter may. */
export function filterTest(terms: Iterable<string>): (filter: string | undefined) => boolean {
  const wanted = [...terms].map(hashesOf);
  return (filter) => {
    if (!filter) return true;
    const bits = Buffer.from(filter, 'base64');
    return wanted.some((hashes) =>
      hashes.every((hash) => bits.readUInt8((hash >>> 3) % bits.length) & (1 << (hash & 7))),
    );
  };
}
