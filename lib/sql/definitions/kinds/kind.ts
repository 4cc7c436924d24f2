// What plan, apply and dump need to know of each kind of definition.
import type { Resolver } from '../../../catalog/resolver.ts';
import type { WriteOptions } from '../../../table/commit/transact.ts';
import type { Resolved } from '../../../table/table.ts';
import type { Statement } from '../../parse/statement.ts';
import type { CommandStatement } from '../../run.ts';

export type StatementOf<Name extends Statement['kind']> = Extract<Statement, { kind: Name }>;

/** One change to the lake. It either happens whole or not at all, so a new plan can take over after a crash. */
export interface Step {
  action: 'create' | 'alter' | 'rebuild' | 'drop';
  detail?: string;
  /** This says what it would lose, such as `the column note`. */
  loss?: string;
  /** What is derived from the definition has to be worked out again. */
  rebuildsReaders?: boolean;
  /** A function does what no statement can say. */
  run: CommandStatement | ((resolver: Resolver, options: WriteOptions) => Promise<unknown>);
}

/** A definition as the lake has it. */
export interface StoredDefinition<S extends CommandStatement = CommandStatement> {
  statement: S;
  /** This is set for a table or view. */
  source?: Resolved;
  /** Siltlake made it for its own ends, so a dump leaves it out. */
  isImplicit?: boolean;
}

export interface CompareContext {
  resolver: Resolver;
  /** These are the parts that the files named when they were last applied. Only such a part is ever taken away. */
  namedBefore: ReadonlySet<string>;
}

/** These are the keys of the definitions that one needs, and the queries whose tables and macros it needs too. */
export interface Needs {
  keys?: string[];
  queries?: string[];
}

export interface DefinitionKind<S extends CommandStatement = CommandStatement> {
  /** A definition's key is this word, a space and its name. Keys are stored, so the word must not change. */
  word: string;
  /** A dump writes it to this file, without `.sql`. */
  fileOf(statement: S): string;
  defines(statement: Statement): boolean;
  /** A statement that defines several things, as a GRANT can, becomes one for each. */
  split?(statement: S): S[];
  nameOf(statement: S): string;
  /** A plan calls it this. The default is `word`. */
  nounOf?(statement: S): string;
  /** Lists all that the lake has. One that cannot be read goes to `onUnreadable`, and hides no other. */
  read(
    resolver: Resolver,
    onUnreadable: (name: string, error: unknown) => void,
  ): Promise<StoredDefinition<S>[]>;
  print(statement: S, resolver: Resolver): string | Promise<string>;
  needs?(statement: S): Needs;
  /** Names what the statement spells out and could leave unsaid, such as each column. */
  partsOf?(statement: S): string[];
  /** The default is to run the statement. */
  create?(statement: S): Step;
  /** Gives the steps that make `held` what is wanted. */
  compare(held: StoredDefinition<S>, wanted: S, comparison: CompareContext): Step[] | Promise<Step[]>;
  drop(statement: S): Pick<Step, 'run' | 'loss'>;
  /** It lets someone in, or runs by itself. So it is removed before anything else changes, and not afterwards. */
  isDroppedFirst?: boolean;
  /** It belongs to one table, and is gone when that is dropped and made again. This gives the table's key. */
  ownerOf?(statement: S): string;
}

/** A statement of the files, with the place where it starts. */
export interface Declared {
  kind: DefinitionKind;
  key: string;
  statement: CommandStatement;
  place: string;
}

export function keyOf(kind: DefinitionKind, statement: CommandStatement): string {
  return `${kind.word} ${kind.nameOf(statement)}`;
}

export function nounOf(kind: DefinitionKind, statement: CommandStatement): string {
  return kind.nounOf?.(statement) ?? kind.word;
}

export function creationOf(kind: DefinitionKind, statement: CommandStatement): Step {
  return kind.create?.(statement) ?? { action: 'create', run: statement };
}

/** Gives one step that says which of these differ, or none. */
export function alteration(differences: Record<string, boolean>, run: Step['run']): Step[] {
  const changed = Object.keys(differences).filter((what) => differences[what]);
  return changed.length > 0 ? [{ action: 'alter', detail: `change its ${changed.join(' and ')}`, run }] : [];
}
