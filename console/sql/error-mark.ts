// Underlines the part of the editor's text that an error is about.
import { setDiagnostics } from '@codemirror/lint';
import { EditorView } from '@codemirror/view';
import { DIALECT } from './completion.ts';

/** As lib/query/parse/tokens.ts and lib/sql/connection/run-script.ts word a place. */
const FAULT_PLACE = /^At line (\d+), column (\d+):/;
const STATEMENT_PLACE = /\(It starts at line (\d+), column (\d+)\.\)$/;
/** An error that comes after parsing has no place, but most name the column, table or function. */
const NAMED =
  /(?:named|column(?: name)?|Referenced table) "([^"]+)"|(?:with name|[Tt]able) (?:[^\s."]+\.)?([\p{L}\p{N}_]+) does not/u;

interface Range {
  from: number;
  to: number;
}

/** The server counts columns in code points. */
function offsetOf(sql: string, [, line, column]: RegExpExecArray): number {
  const lines = sql.split('\n');
  const before = Array.from(lines[Number(line) - 1] ?? '').slice(0, Number(column) - 1);
  return [...lines.slice(0, Number(line) - 1), before.join('')].join('\n').length;
}

function rangeOf(sql: string, message: string): Range {
  const tree = DIALECT.language.parser.parse(sql);
  const fault = FAULT_PLACE.exec(message);
  if (fault) {
    const from = offsetOf(sql, fault);
    const token = tree.resolveInner(from, 1);
    return { from, to: token.firstChild ? Math.min(from + 1, sql.length) : token.to };
  }
  const start = STATEMENT_PLACE.exec(message);
  const offset = start ? offsetOf(sql, start) : 0;
  const { from, to } = tree.topNode.getChildren('Statement').find((one) => one.to > offset) ?? tree.topNode;
  const [, quoted, bare] = NAMED.exec(message) ?? [];
  const name = (quoted ?? bare)?.toLowerCase();
  const uses: Range[] = [];
  tree.iterate({
    from,
    to,
    enter(node) {
      const text =
        node.to - node.from <= (name?.length ?? 0) + 2 && sql.slice(node.from, node.to).toLowerCase();
      if (text && (text === name || text === `"${name}"`)) uses.push({ from: node.from, to: node.to });
    },
  });
  return uses[0] ?? { from, to };
}

/** With no failure, it clears the mark. So it does if the text that failed has been edited since. */
export function markError(view: EditorView, failure?: { sql: string; error: Error }): void {
  const { state } = view;
  const text = state.doc.toString();
  // Of two copies of a statement, the one that is selected was run.
  const starts = failure ? [state.selection.main.from, 0].map((from) => text.indexOf(failure.sql, from)) : [];
  const start = starts.find((one) => one >= 0);
  if (!failure || start === undefined) return view.dispatch(setDiagnostics(state, []));
  const { message } = failure.error;
  const range = rangeOf(failure.sql, message);
  const [from, to] = [start + range.from, start + range.to];
  view.dispatch(setDiagnostics(state, [{ from, to, severity: 'error', message }]), {
    effects: EditorView.scrollIntoView(from),
  });
}
