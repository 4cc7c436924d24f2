// A fault at one place in a file. The place is data, so that a reader of part of a file can count it from the file's start.
import { type ErrorCode, shown, SiltError } from '../base/errors.ts';
import { type Wording, worded } from '../base/wording.ts';

/** Numbers count from 1. `record` tells JSON records apart, since many may share a line. */
export type Position = ({ line: number; record?: number } | { row: number; sheet?: string }) & {
  /** Where the file is an archive. */
  member?: string;
};

export interface PlacedFault {
  code?: ErrorCode;
  /** The words that lead up to the position, such as `The row at`. Without them the message starts `At line 7:`. */
  lead?: string;
  at: Position;
  problem: Wording;
  remedy?: Wording;
}

function positionText({ member, ...at }: Position): string {
  if (member !== undefined) return `${positionText(at)} of the member ${shown(member)}`;
  if ('line' in at) return `line ${at.line}${at.record ? ` (record ${at.record})` : ''}`;
  return `row ${at.row}${at.sheet === undefined ? '' : ` of the sheet ${shown(at.sheet)}`}`;
}

export class FaultInFile extends SiltError {
  readonly #fault: PlacedFault;

  constructor(fault: PlacedFault, cause?: unknown) {
    const { code = 'bad_file', lead, at, problem, remedy } = fault;
    const start = lead ? `${lead} ${positionText(at)}` : `At ${positionText(at)}:`;
    super(code, worded`${start} ${problem}.${remedy ? worded` ${remedy}` : ''}`, { cause });
    this.#fault = fault;
  }

  /** The same fault, found in a piece of the file that has `count` lines or rows before it. */
  after(count: number): FaultInFile {
    const { at } = this.#fault;
    const moved = 'line' in at ? { line: at.line + count } : { row: at.row + count };
    return new FaultInFile({ ...this.#fault, at: moved }, this.cause);
  }
}
