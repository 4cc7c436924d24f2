// A delete or a truncate is staged as a row that is mostly null, so the table's rules wait until the merge.
import type { Definition } from '../../protocol/features.ts';
import { field, findField, struct } from '../../protocol/schema/schema.ts';
import { withConfiguration, withoutRules, withSchema } from '../../table/schema/definition.ts';
import { POSITION_COLUMN } from './rows.ts';

export function forStaging(definition: Definition, uuid: () => string): Definition {
  const { schema } = definition;
  const position = findField(schema, POSITION_COLUMN) ? [] : [field(POSITION_COLUMN, 'string')];
  return withoutRules(withSchema(definition, struct([...schema.fields, ...position]), uuid), uuid);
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
