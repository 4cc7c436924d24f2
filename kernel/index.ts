// The text kernel, in AssemblyScript: plainly spelled CSV or JSON in, Parquet's pages out.
// lib/formats/kernel/ calls these functions, and memory.ts explains where the data lies.
export { countByte, isUtf8 } from './bytes';
export { clearCells, defineColumn, defineParts, kindOf, reserveCells, reserveColumns } from './columns';
export { skipHeader } from './csv';
export { entriesAt, gatherRows, indexValues, splitGroups, startGroups } from './groups';
export { reserve, reset } from './memory';
export { encodeColumn, reservePages } from './pages';
export { readCsv, readJson, rowCount, startRows } from './rows';
