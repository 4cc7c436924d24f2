import { shown, SiltError } from '../../../base/errors.ts';
import type { Configuration } from '../../../protocol/actions.ts';
import { SETTABLE_PROPERTIES } from '../../../protocol/properties/property-registry.ts';
import { sameName } from '../../../protocol/schema/schema.ts';
import type { Cursor } from '../cursor.ts';

/** Keys outside `delta.` and `silt.` are the user's own. A misspelled one inside them would do nothing, unnoticed. */
export function propertyKey(key: string): string {
  const namespace = /^(delta|silt)\./i.exec(key)?.[0].toLowerCase();
  const known = [...SETTABLE_PROPERTIES.keys()].find((candidate) => sameName(candidate, key));
  if (known || !namespace) return known ?? key;
  const choices = [...SETTABLE_PROPERTIES.keys()].filter((candidate) => candidate.startsWith(namespace));
  throw new SiltError(
    'invalid_property',
    `${shown(key)} is not a property that Siltlake can set. It knows ${choices.join(', ')}.`,
  );
}

function validProperties(pairs: readonly [key: string, value: string][]): Configuration {
  return Object.fromEntries(
    pairs.map(([written, text]) => {
      const key = propertyKey(written);
      const type = SETTABLE_PROPERTIES.get(key);
      const value = [text, text.toLowerCase()].find((spelling) => type?.accepts(spelling) ?? true);
      if (value === undefined)
        throw new SiltError('invalid_property', `${key} must be ${type?.expected}, not ${shown(text)}.`);
      return [key, value];
    }),
  );
}

export function parseProperties(cursor: Cursor): Configuration {
  const pair = (): [string, string] => {
    const key = cursor.text('a property name');
    cursor.takeSymbol('=');
    return [key, cursor.text('a value')];
  };
  return validProperties(cursor.list(pair));
}
