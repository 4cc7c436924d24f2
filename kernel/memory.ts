// The kernel's memory. Nothing is freed: each chunk of text starts with `reset`, and takes what it needs in this order.
//
//   static data   tables of powers, and the hash tables of the dictionary and of Snappy
//   columns       one `Column` for each and for each part of a nested one, and the names that the readers compare
//   text          the chunk, as the host read it from its files
//   cells         for each column, 8 bytes for each value that is not null, and 1 byte for each row
//   unescaped     the strings that had escapes. Every other string is a place and a length in the text
//   spans         where each row's text lies
//   work          dictionary indexes, and one page before and after its compression
//   output        the finished pages, column after column, which the host copies out
//
// Only values take a slot among the cells, as in Parquet. The rows `7,ab`, `,c` and `9,` leave this:
//
//   column   values                                       marks
//   first    7, 9                                         1, 0, 1
//   second   (address of "ab", 2), (address of "c", 1)    1, 1, 0
//
// Address 0 is never text, so a reader returns it to say that it could not read.
//
// A chunk that is sorted by partition has, in place of the last two, each row's group and the sorted text.
//
// Loads and stores take up to 16 bytes at once, and may pass the end of their data. So every area is padded.

const PADDING: usize = 64;
const PAGE_BITS: usize = 16;

let top: usize = 0;

export function reset(): void {
  top = (__heap_base + 15) & ~15;
}

/** The address of a new area, which holds whatever an earlier chunk left there. */
export function reserve(bytes: usize): usize {
  const start = top;
  top = (start + bytes + PADDING + 15) & ~15;
  const lacking = i32(top >> PAGE_BITS) + 1 - memory.size();
  if (top < start || (lacking > 0 && memory.grow(lacking) < 0)) unreachable();
  return start;
}
