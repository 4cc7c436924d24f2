// Words the findings so that they can be pasted in public.
import { counted, printable } from '../terminal.ts';
import type { Finding } from './checkup.ts';

const MAX_DETAIL_LENGTH = 600;
const SECRET_VARIABLE = /SECRET|TOKEN|PASSWORD|KEY|CONNECTION_STRING/;
/** A shorter value, such as `true`, would be found in ordinary words. */
const MIN_SECRET_LENGTH = 8;

/** Services quote these in their errors. A refused signature comes back with the whole request, session token and all. */
const PRIVATE_SHAPES: [shape: RegExp, replacement: string][] = [
  [/\b(?:The Canonical String|The String-to-Sign)\b.*/is, '…'],
  [/\bhttps?:\/\/[^\s'"<>)]+/g, '<url>'],
  [/\b(arn:[\w-]+:(?:iam|sts)::)[^\s'"]+/g, '$1<identity>'],
  [/[\w.+=-]+@[\w-]+(?:\.[\w-]+)+/g, '<email>'],
  [/\b(?:AKIA|ASIA|AROA|AIDA)[A-Z\d]{12,}/g, '<key id>'],
  [/(?<![\w-])\d{12}(?![\w-])/g, '<account>'],
  [/[A-Za-z\d+/=%]{40,}/g, '<token>'],
];

export class Redactor {
  readonly #names = new Map<string, string>();

  constructor(environment: NodeJS.ProcessEnv) {
    for (const [name, value = ''] of Object.entries(environment))
      if (SECRET_VARIABLE.test(name) && value.length >= MIN_SECRET_LENGTH) this.hide(value, name);
  }

  /** From now on, `value` is shown as `<label>`. */
  hide(value: string | undefined, label: string): void {
    if (value && value !== '/') this.#names.set(value, `<${label}>`);
  }

  text(text: string): string {
    const longestFirst = [...this.#names].toSorted(([a], [b]) => b.length - a.length);
    let safe = text;
    // A URL goes first and whole, since its signature could no longer be found once a name in it is replaced.
    for (const [shape, replacement] of PRIVATE_SHAPES.slice(0, 2)) safe = safe.replace(shape, replacement);
    for (const [value, label] of longestFirst) safe = safe.replaceAll(value, label);
    for (const [shape, replacement] of PRIVATE_SHAPES.slice(2)) safe = safe.replace(shape, replacement);
    return safe.length > MAX_DETAIL_LENGTH ? `${safe.slice(0, MAX_DETAIL_LENGTH)}…` : safe;
  }

  /** A check that passed quotes no one, and a bucket named `lake` must not garble its words. */
  finding(finding: Finding): Finding {
    return finding.status === 'ok' ? finding : { ...finding, detail: this.text(finding.detail) };
  }
}

export function findingLines({ check, status, seconds, detail, remedy }: Finding): string {
  const time = status === 'skipped' ? '' : `${seconds.toFixed(1)} s`;
  const head = `${status.padEnd(8)} ${check.padEnd(13)} ${time.padStart(7)}  `;
  return `${head}${printable(detail)}\n${remedy ? `${'To mend:'.padStart(head.length - 2)}  ${remedy}\n` : ''}`;
}

export function summaryOf(findings: readonly Finding[]): string {
  const named = (wanted: Finding['status']): string[] =>
    findings.filter(({ status }) => status === wanted).map(({ check }) => check);
  const lists = (['failed', 'warning', 'skipped'] as const).flatMap((status) =>
    named(status).length > 0 ? `; ${status}: ${named(status).join(', ')}` : [],
  );
  return `${counted(named('ok').length, 'check')} passed${lists.join('')}.`;
}
