// A message whose remedies stay data. The code that finds a fault seldom knows the table's name or its present
// settings, so only the edge can spell a remedy as a statement. Users' text is never searched for one.
import { literal } from './quote.ts';

/** A change to a table that would mend a fault: a property to set, or clauses of ALTER TABLE to run in turn. */
export type Remedy = { property: string; value: string } | { clauses: string[] };

export type Wording = string | readonly (string | Remedy)[];

export function partsOf(wording: Wording): readonly (string | Remedy)[] {
  return typeof wording === 'string' ? [wording] : wording;
}

/** Tags a template literal that has remedies in it. */
export function worded(texts: TemplateStringsArray, ...values: (Wording | number)[]): Wording {
  return texts.flatMap((text, index) => {
    const value = values[index] ?? [];
    return [text, ...partsOf(typeof value === 'number' ? String(value) : value)];
  });
}

function withoutTable(remedy: Remedy): string {
  return 'clauses' in remedy
    ? remedy.clauses.map((clause) => `ALTER TABLE … ${clause}`).join('; ')
    : `${literal(remedy.property)} = ${literal(remedy.value)}`;
}

export function spelledOut(wording: Wording, spell: (remedy: Remedy) => string = withoutTable): string {
  return partsOf(wording)
    .map((part) => (typeof part === 'string' ? part : spell(part)))
    .join('');
}
