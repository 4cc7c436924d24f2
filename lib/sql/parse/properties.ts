import { shown, SiltError } from '../../base/errors.ts';
import { INGEST_PROPERTIES } from '../../ingest/settings.ts';
import { MAINTENANCE_PROPERTIES } from '../../maintenance/settings.ts';
import { KEEPS_ROWS } from '../../pipelines/derivation.ts';
import type { Configuration } from '../../protocol/actions.ts';
import { DELTA_PROPERTIES, oneOf, type PropertyRule } from '../../protocol/properties.ts';
import { sameName } from '../../protocol/schema.ts';
import type { Cursor } from './cursor.ts';

const RULES: Record<string, PropertyRule> = {
  ...DELTA_PROPERTIES,
  ...INGEST_PROPERTIES,
  ...MAINTENANCE_PROPERTIES,
  [KEEPS_ROWS]: oneOf('true', 'false'),
};

/** Keys outside `delta.` and `silt.` are the user's own. A misspelled one inside them would do nothing, unnoticed. */
export function propertyKey(key: string): string {
  const namespace = /^(delta|silt)\./i.exec(key)?.[0].toLowerCase();
  const known = Object.keys(RULES).find((candidate) => sameName(candidate, key));
  if (known || !namespace) return known ?? key;
  const choices = Object.keys(RULES).filter((candidate) => candidate.startsWith(namespace));
  throw new SiltError(
    'invalid_property',
    `${shown(key)} is not a property that Siltlake can set. It knows ${choices.join(', ')}.`,
  );
}

function validProperties(pairs: readonly [key: string, value: string][]): Configuration {
  return Object.fromEntries(
    pairs.map(([written, text]) => {
      const key = propertyKey(written);
      const rule = Object.hasOwn(RULES, key) ? RULES[key] : undefined;
      const value = [text, text.toLowerCase()].find((spelling) => rule?.accepts(spelling) ?? true);
      if (value === undefined)
        throw new SiltError('invalid_property', `${key} must be ${rule?.expected}, not ${shown(text)}.`);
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
