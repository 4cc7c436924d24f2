// Siltlake's own keys in a field's metadata, where more than ingest reads them.

/**
 * The field and its type came from a file, and so a column's type may widen. A nested field with no such mark
 * came the same way as its parent.
 */
export const INFERRED = 'silt.inferred';
/** The JSON key of a nested field whose name had to differ from it. */
export const SPELLED_KEY = 'silt.key';
/** No value has shown a type yet. Few engines read Delta's `void`, so it is stored as a string. */
export const UNTYPED = 'silt.untyped';
