// `silt.ingest.records`: takes the records out of the objects that wrap them, such as the pages of an API.
// The file is streamed, since one such object is often the whole of it.
import { shown } from '../../base/errors.ts';
import { chunksOf } from '../../base/files.ts';
import { limitExceeded } from '../../base/limits.ts';
import { worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { FaultInFile } from '../fault.ts';
import { badFile, setting } from '../source.ts';
import { CR, LF, QUOTE } from '../text/records.ts';

const [OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY, COLON, COMMA, BACKSLASH] = Buffer.from('{}[]:,\\');
const SPACE = 32;
const MAX_KEY_BYTES = 1024;
const LISTED_PATHS = 12;

/** An object or array outside the records. Arrays add nothing to a path. */
interface Container {
  path: string;
  isArray: boolean;
}

function keyOf(bytes: number[]): string {
  const written = Buffer.from(bytes).toString();
  try {
    return JSON.parse(`"${written}"`) as string;
  } catch {
    return written;
  }
}

/** Keeps the values at one path, and of the rest only the line ends, so that each record stays on its line. */
class Unwrapper {
  /** Paths of the values that are left out. */
  readonly outside = new Set<string>();
  /** The path of some other array of objects. */
  otherList: string | undefined;
  /** The line of the first outermost object that lacks the path. */
  lackingLine: number | undefined;
  hasFound = false;
  readonly #wanted: string;
  readonly #maxDepth: number;
  readonly #open: Container[] = [];
  /** The path of the value that comes next, after a key. */
  #next: string | undefined;
  #text: number[] = [];
  #wrapper: { line: number; depth: number; hasPath: boolean } | undefined;
  #line = 1;
  #depthInRecords = 0;
  #isInString = false;
  #isEscaped = false;

  constructor(wanted: string, maxDepth: number) {
    this.#wanted = wanted;
    this.#maxDepth = maxDepth;
  }

  get isWhole(): boolean {
    return this.#open.length === 0 && !this.#isInString;
  }

  take(chunk: Buffer): Buffer {
    const kept = Buffer.allocUnsafe(chunk.length);
    let size = 0;
    for (const byte of chunk) {
      const wasInRecords = this.#depthInRecords > 0;
      if (byte === LF) this.#line++;
      if (this.#isInString) {
        this.#isInString = this.#isEscaped || byte !== QUOTE;
        this.#isEscaped = !this.#isEscaped && byte === BACKSLASH;
        if (!wasInRecords && this.#isInString && this.#text.length < MAX_KEY_BYTES) this.#text.push(byte);
      } else {
        this.#isInString = byte === QUOTE;
        if (!wasInRecords) this.#walk(byte);
        else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) this.#depthInRecords++;
        else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) this.#depthInRecords--;
      }
      if (wasInRecords || this.#depthInRecords > 0 || byte === LF || byte === CR) kept[size++] = byte;
    }
    return kept.subarray(0, size);
  }

  #walk(byte: number): void {
    if (byte <= SPACE || byte === COMMA) return;
    if (byte === QUOTE) this.#text = [];
    const parent = this.#open.at(-1);
    const path = this.#next;
    this.#next = undefined;
    if (byte === COLON) {
      if (!parent || parent.isArray) throw this.#fault('has a key outside any object');
      this.#next = (parent.path && `${parent.path}.`) + keyOf(this.#text);
    } else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) this.#close(byte === CLOSE_ARRAY);
    else if (path === this.#wanted) this.#enterRecords(byte);
    else {
      if (path !== undefined) this.#notePassed(path, parent?.path ?? '');
      if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) this.#enter(path, byte === OPEN_ARRAY);
      // What is not ASCII here is a byte order mark.
      else if (!this.#wrapper && byte < 128) throw this.#fault('has a value that is in no object');
    }
  }

  #leadsToRecords(path: string): boolean {
    return path === '' || this.#wanted.startsWith(`${path}.`);
  }

  #notePassed(path: string, parent: string): void {
    if (this.outside.size < LISTED_PATHS && this.#leadsToRecords(parent) && !this.#leadsToRecords(path))
      this.outside.add(path);
  }

  /** One object is one record, and `null` is none. */
  #enterRecords(byte: number): void {
    if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) this.#depthInRecords = 1;
    else if (String.fromCharCode(byte) !== 'n')
      throw this.#fault(`has no array of records at ${shown(this.#wanted)}`);
    this.hasFound = true;
    if (this.#wrapper) this.#wrapper.hasPath = true;
  }

  #enter(path: string | undefined, isArray: boolean): void {
    const parent = this.#open.at(-1);
    if (parent && !parent.isArray && path === undefined) throw this.#fault('has a value with no key');
    if (!isArray && parent?.isArray && parent.path !== '') this.otherList ??= parent.path;
    if (!isArray) this.#wrapper ??= { line: this.#line, depth: this.#open.length, hasPath: false };
    if (this.#open.push({ path: path ?? parent?.path ?? '', isArray }) > this.#maxDepth)
      throw limitExceeded('The depth of nesting', this.#maxDepth, 'Flatten what surrounds the records.');
  }

  #close(isArray: boolean): void {
    const closed = this.#open.pop();
    if (closed?.isArray !== isArray) throw this.#fault('has a bracket that closes nothing');
    if (!this.#wrapper) return;
    // An empty list of pages has no records, and lacks nothing.
    if (isArray && this.#leadsToRecords(closed.path) && !this.otherList) this.#wrapper.hasPath = true;
    if (this.#wrapper.depth !== this.#open.length) return;
    if (!this.#wrapper.hasPath) this.lackingLine ??= this.#wrapper.line;
    this.#wrapper = undefined;
  }

  #fault(problem: string): FaultInFile {
    return new FaultInFile({ lead: 'The JSON at', at: { line: this.#line }, problem });
  }
}

/**
 * Copies the arrays at the dotted path `records`. Every outermost object must have the path, since one that lacks
 * it may hold its records elsewhere. With `mayBeBare`, a file in which none has it is left as it is.
 */
export async function unwrapRecords(
  session: Session,
  path: string,
  records: string,
  mayBeBare = false,
): Promise<{ path: string; notes: string[] }> {
  const unwrapper = new Unwrapper(records, session.limits.nestingDepth);
  async function* chunks(): AsyncGenerator<Buffer> {
    for await (const chunk of chunksOf(path)) {
      session.throwIfStopped();
      yield unwrapper.take(chunk);
    }
  }
  const copy = await session.newFile(chunks());
  const { isWhole, lackingLine, hasFound, otherList, outside } = unwrapper;
  if (!isWhole) throw badFile('The JSON is never closed, so the file may be cut off. Send it again.');
  if (mayBeBare && !hasFound) return { path, notes: [] };
  if (lackingLine !== undefined)
    throw new FaultInFile({
      lead: 'The object at',
      at: { line: lackingLine },
      problem: `has no ${shown(records)}, where this table's files have their records`,
      remedy:
        otherList === undefined || hasFound
          ? 'Mend the file. If each object is itself a record, UNSET silt.ingest.records.'
          : worded`If they have moved, say so with ${setting('records', otherList)}.`,
    });
  const notes = outside.size > 0 ? [`Outside the records, and not loaded: ${[...outside].join(', ')}.`] : [];
  return { path: copy, notes };
}
