// An instance of the WebAssembly module, whose source is in kernel/.

/** The functions of kernel/index.ts. A pointer is a number. */
export interface Kernel {
  memory: { buffer: ArrayBuffer };
  reset(): void;
  reserve(bytes: number): number;
  countByte(start: number, end: number, byte: number): number;
  isUtf8(start: number, end: number): number;
  reserveColumns(count: number, parts: number): void;
  defineColumn(
    index: number,
    kind: number,
    width: number,
    scale: number,
    limit: bigint,
    nameBytes: number,
  ): number;
  defineParts(index: number, firstPart: number, partCount: number): void;
  kindOf(index: number): number;
  reserveCells(mostRows: number, textBytes: number): void;
  clearCells(mostRows: number): void;
  startRows(mostRows: number, mostRowBytes: number): void;
  skipHeader(at: number, end: number, separator: number): number;
  readCsv(at: number, end: number, separator: number): number;
  readJson(at: number, end: number, isArray: boolean): number;
  rowCount(): number;
  startGroups(): void;
  indexValues(index: number): number;
  splitGroups(): number;
  entriesAt(): number;
  gatherRows(groups: number, out: number): void;
  reservePages(rows: number, textBytes: number): void;
  encodeColumn(index: number, rows: number): number;
}

/** TypeScript has these types only among the browser's. */
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Instance: new (module: object) => { exports: Kernel };
};

export function compileKernel(bytes: Uint8Array): object {
  return new WebAssembly.Module(bytes);
}

export function newKernel(module: object): Kernel {
  return new WebAssembly.Instance(module).exports;
}

/** A view of the kernel's memory, which lasts until something more is reserved. */
export function bytesIn({ memory }: Kernel, start: number, end: number): Buffer {
  return Buffer.from(memory.buffer, start, end - start);
}
