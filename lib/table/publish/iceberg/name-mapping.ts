// The name mapping tells readers the field ids of files that hold none. It is also our record of the ids that
// have been given out, since a table without column mapping has none of its own. It only grows.
import { sameName } from '../../../protocol/schema/schema.ts';

/** Ids from here on go to what data files hold and no schema names. Delta's own ids never come near. */
const FIRST_HIDDEN_ID = 2 ** 29;

/** `names` are spellings of one physical name. */
export interface MappedField {
  'field-id': number;
  names: string[];
  fields?: MappedField[];
}

function idsIn(fields: MappedField[]): number[] {
  return fields.flatMap((field) => [field['field-id'], ...idsIn(field.fields ?? [])]);
}

export class NameMapping {
  readonly root: MappedField;
  readonly #used: Set<number>;
  readonly #next = { shown: 1, hidden: FIRST_HIDDEN_ID };

  constructor(json = '[]') {
    const fields = JSON.parse(json) as MappedField[];
    this.root = { 'field-id': 0, names: [], fields };
    this.#used = new Set(idsIn(fields));
  }

  get lastId(): number {
    return [...this.#used].reduce((a, b) => Math.max(a, b), 0);
  }

  get json(): string {
    return JSON.stringify(this.root.fields);
  }

  /** Finds or adds a child of `parent`. A new one gets `id` if that is free, and otherwise the lowest id that is. */
  child(parent: MappedField, name: string, id?: number, range: 'shown' | 'hidden' = 'shown'): MappedField {
    const siblings = (parent.fields ??= []);
    const known =
      siblings.find(({ names }) => names.includes(name)) ??
      siblings.find(({ names }) => sameName(names[0] ?? '', name));
    if (known && !known.names.includes(name)) known.names.push(name);
    if (known) return known;
    while (this.#used.has(this.#next[range])) this.#next[range]++;
    const field = {
      'field-id': id === undefined || this.#used.has(id) ? this.#next[range] : id,
      names: [name],
    };
    this.#used.add(field['field-id']);
    siblings.push(field);
    return field;
  }
}
