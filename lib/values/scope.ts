// Lets the SQL for a stored expression work out a value once and use it several times.
import { assertLambdaDepth } from '../base/limits.ts';

/** A value that a scope has worked out. One of step n may use those of earlier steps. */
export interface Named {
  sql: string;
  step: number;
}

/** Names values that are worked out once for each item of a list. Its lambdas follow each other, and do not nest. */
export class Scope {
  readonly depth: number;
  readonly item: Named;
  readonly #name: string;
  readonly #steps: string[][] = [];
  #count = 0;

  constructor(depth: number) {
    assertLambdaDepth(depth - 1);
    this.depth = depth;
    this.#name = `scope_${depth}`;
    this.item = { sql: `${this.#name}.item`, step: 0 };
  }

  name(sql: string, after: Named): Named {
    const name = `value_${++this.#count}`;
    (this.#steps[after.step] ??= []).push(`${name} := ${sql}`);
    return { sql: `${this.#name}.${name}`, step: after.step + 1 };
  }

  /** The list of `body` for each item of `list`. */
  over(list: string, body: string): string {
    const steps = [
      `struct_pack(item := ${this.#name})`,
      ...this.#steps.map((values) => `struct_insert(${this.#name}, ${values.join(', ')})`),
      body,
    ];
    return steps.reduce((inner, step) => `list_transform(${inner}, lambda ${this.#name}: ${step})`, list);
  }
}
