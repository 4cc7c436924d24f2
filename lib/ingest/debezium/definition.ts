// A delete or a truncate is staged as a row that is mostly null, so the table's rules wait until the merge.
import type { Definition } from '../../protocol/features.ts';
import { CONSTRAINT_PREFIX } from '../../protocol/properties/properties.ts';
import { field, findField, struct } from '../../protocol/schema/schema.ts';
import { withConfiguration, withoutProperties, withSchema } from '../../table/schema/definition.ts';
import { POSITION_COLUMN } from './rows.ts';

function constraintsOf({ metadata }: Definition): [string, string][] {
  return Object.entries(metadata.configuration).filter(([key]) => key.startsWith(CONSTRAINT_PREFIX));
}

export function forStaging(definition: Definition, uuid: () => string): Definition {
  const fields = definition.schema.fields.map((known) => ({ ...known, nullable: true }));
  if (!findField(definition.schema, POSITION_COLUMN)) fields.push(field(POSITION_COLUMN, 'string'));
  const constraints = constraintsOf(definition).map(([key]) => key);
  return withSchema(withoutProperties(definition, constraints), struct(fields), uuid);
}

/** The columns that staging ended with, under the rules of `base`. */
export function afterStaging(base: Definition, staged: Definition, uuid: () => string): Definition {
  const fields = staged.schema.fields.map((known) => ({
    ...known,
    nullable: findField(base.schema, known.name)?.nullable ?? true,
  }));
  return withConfiguration(withSchema(staged, struct(fields), uuid), {
    ...base.metadata.configuration,
    ...staged.metadata.configuration,
  });
}
