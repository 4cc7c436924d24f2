// Compares what a page shows with what the product gives. On a page, `…` stands for what is left out.
import { expect } from 'vitest';

const withoutChance = (text: string) =>
  text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, '<time>').replace(/127\.0\.0\.1:\d+/g, '<address>');

export function expectShown(actual: string, shown: string) {
  const pieces = withoutChance(shown).split('…');
  const pattern = pieces.map((piece) => piece.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('.*');
  if (pieces.length === 1) expect(withoutChance(actual)).toBe(pieces[0]);
  else expect(withoutChance(actual)).toMatch(new RegExp(`^${pattern}$`));
}

/** For a message of one line, which the page has wrapped. */
export const expectMessage = (actual: string, shown: string) =>
  expectShown(actual, shown.trim().replaceAll('\n', ' '));

function shapeOf(shown: unknown): unknown {
  if (shown === null) return null;
  if (Array.isArray(shown)) return expect.arrayContaining(shown.map(shapeOf));
  if (typeof shown !== 'object') return expect.any(Object(shown).constructor);
  return expect.objectContaining(
    Object.fromEntries(Object.entries(shown).map(([key, value]) => [key, shapeOf(value)])),
  );
}

/** Each field that the page's JSON has is in the answer, with that type. */
export function expectFields(actual: unknown, shown: string) {
  expect(actual).toEqual(shapeOf(JSON.parse(shown.replace(/, …(?=[\]}])|(?<=\[)…/g, ''))));
}
