// An example is a block together with what fixtures.ts says of it.
import { type Block, isShell } from './blocks.ts';
import type { Reader } from './reader.ts';
import { cdkScope, libraryScope, type Scope } from './typescript.ts';

export interface Entry {
  /** SQL or a function that prepares the lake for this block. */
  before?: string | ((reader: Reader) => unknown);
  /** Text of the block, and what takes its place here: a folder for a stack, or a value for a placeholder. */
  standIns?: Record<string, string>;
  /** Declarations of what a TypeScript block takes for granted. */
  variables?: string;
  /** What a TypeScript block prints. */
  prints?: string;
  /** A query that finds a row once the block has had its effect. */
  leavesRows?: string;
  /** Compares a block that is not a program, such as an answer or a message, with the product. */
  check?(text: string, reader: Reader): unknown;
  /** The block is a grammar with placeholders, so it is spelled out and parsed. */
  isGrammar?: true;
  /** The test that runs the block. */
  runBy?: string;
  /** Why no test runs it. Its commands and its SQL are still parsed. */
  cannotRun?: string;
}

export interface Fixture {
  /** Prepares the page's lake. */
  sql?: string;
  files?: Record<string, string>;
  env?: Record<string, string>;
  /** The page's TypeScript is for the CDK. */
  isCdk?: true;
  /** The test that follows the page, where that needs more than Node. */
  followedBy?: string;
  /** Each is named by a phrase that one block of the page has, and no other. */
  blocks?: Record<string, Entry>;
  /** Gives the entries of a whole class of blocks. */
  entryOf?(block: Block): Entry | undefined;
}

export interface Example extends Entry {
  block: Block;
  scope: Scope;
  isCdk: boolean;
}

export const isRun = ({ isGrammar, runBy, cannotRun }: Entry) => !isGrammar && !runBy && !cannotRun;

export function withStandIns(text: string, standIns: Record<string, string> = {}) {
  return Object.entries(standIns).reduce((result, [shown, standIn]) => {
    if (!result.includes(shown))
      throw new Error(`The stand-in for "${shown}" is stale: the block has no such text.`);
    return result.replaceAll(shown, () => standIn);
  }, text);
}

/** Fails on an entry that names no block or several, and on a block that is neither run nor listed. */
export function examplesOf(blocks: Block[], fixture: Fixture = {}): Example[] {
  const entries = new Map<Block, Entry>();
  for (const [phrase, entry] of Object.entries(fixture.blocks ?? {})) {
    const named = blocks.filter(({ text }) => text.includes(phrase));
    if (named.length !== 1 || entries.has(named[0]!))
      throw new Error(
        `The entry "${phrase}" must name one block of its own, but ${named.length} have that text.`,
      );
    entries.set(named[0]!, entry);
  }
  return blocks.map((block) => {
    const entry = entries.get(block) ?? fixture.entryOf?.(block) ?? {};
    if (isRun(entry) && !entry.check && !isShell(block) && !['sql', 'ts', 'python'].includes(block.language))
      throw new Error(`${block.place} is neither run nor listed. Give it an entry in fixtures.ts.`);
    const isCdk = block.language === 'ts' && fixture.isCdk === true;
    const hasLake = block.text.includes('new Lakehouse(');
    const lake = hasLake ? '' : "const lake = new silt.Lakehouse(stack, 'Silt');";
    const scope = isCdk ? cdkScope(lake + (entry.variables ?? '')) : libraryScope(entry.variables);
    return { ...entry, block, scope, isCdk };
  });
}
