// The session settings that clients set and show. One that would change a result is refused unless it is honoured.
import { shown } from '../../lib/base/errors.ts';
import { DEFAULT_SCHEMA } from '../../lib/catalog/names.ts';
import { notSupported, PgError } from './errors.ts';

interface Setting {
  initial: string;
  /** The client is told of its value at the start, and of each change. */
  isReported?: boolean;
  /** The value never changes, and may be set only to these spellings. */
  fixedAt?: RegExp;
  /** It may be set to anything of this form. */
  form?: RegExp;
}

const NEVER = /(?!)/;
const ANYTHING = /^/;
const DURATION = /^(\d+)\s*(ms|s|min|h|d)?$/;
const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, min: 60_000, h: 3_600_000, d: 86_400_000 };
const ON = /^(on|true|yes|1)$/i;
const BOOLEAN = /^(on|off|true|false|yes|no|1|0)$/i;
const MAX_CHANGED = 100;
const MAX_VALUE_LENGTH = 1000;

/** This is the version of the PostgreSQL that answers catalog queries. Clients choose their queries by it. */
export const SERVER_VERSION = '19.0';

const SETTINGS: Record<string, Setting> = {
  application_name: { initial: '', isReported: true },
  bytea_output: { initial: 'hex', fixedAt: /^hex$/i },
  client_encoding: { initial: 'UTF8', isReported: true, fixedAt: /^'?(utf-?8|unicode|sql_ascii)'?$/i },
  client_min_messages: { initial: 'notice' },
  DateStyle: { initial: 'ISO, MDY', isReported: true, fixedAt: /^iso\b/i },
  default_transaction_isolation: { initial: 'repeatable read', fixedAt: ANYTHING },
  default_transaction_read_only: { initial: 'off', isReported: true, form: BOOLEAN },
  extra_float_digits: { initial: '1' },
  idle_in_transaction_session_timeout: { initial: '0', form: DURATION },
  in_hot_standby: { initial: 'off', isReported: true, fixedAt: NEVER },
  integer_datetimes: { initial: 'on', isReported: true, fixedAt: NEVER },
  IntervalStyle: { initial: 'postgres', isReported: true, fixedAt: /^postgres$/i },
  is_superuser: { initial: 'off', isReported: true, fixedAt: NEVER },
  jit: { initial: 'off', form: BOOLEAN },
  lc_collate: { initial: 'C', fixedAt: NEVER },
  lc_ctype: { initial: 'C', fixedAt: NEVER },
  lock_timeout: { initial: '0', form: DURATION },
  max_identifier_length: { initial: '63', fixedAt: NEVER },
  max_index_keys: { initial: '32', fixedAt: NEVER },
  search_path: { initial: DEFAULT_SCHEMA, isReported: true },
  server_encoding: { initial: 'UTF8', isReported: true, fixedAt: NEVER },
  server_version: { initial: SERVER_VERSION, isReported: true, fixedAt: NEVER },
  server_version_num: { initial: '190000', fixedAt: NEVER },
  standard_conforming_strings: { initial: 'on', isReported: true, fixedAt: ON },
  statement_timeout: { initial: '0', form: DURATION },
  synchronous_commit: { initial: 'on', fixedAt: ANYTHING },
  TimeZone: { initial: 'UTC', isReported: true, fixedAt: /^((etc\/)?(utc|gmt)|z|[+-]?0+(:00)?)$/i },
  transaction_isolation: { initial: 'repeatable read', fixedAt: ANYTHING },
  transaction_read_only: { initial: 'off', form: BOOLEAN },
  work_mem: { initial: '4MB' },
};

/** Names have no case. This gives a setting's own spelling. */
export function settingNamed(name: string): string | undefined {
  return Object.keys(SETTINGS).find((known) => known.toLowerCase() === name.toLowerCase());
}

/** A name with a dot is the client's own, as in PostgreSQL. */
function keyOf(name: string): string {
  const key = name.includes('.') ? name.toLowerCase() : settingNamed(name);
  if (key === undefined)
    throw new PgError('42704', `There is no setting ${shown(name)}. SHOW ALL lists them.`);
  return key;
}

export class Settings {
  /** RESET goes back to these, which the client gave as it connected. */
  #initial = new Map<string, string>();
  #session = new Map<string, string>();
  /** These last until the transaction ends. */
  readonly #local = new Map<string, string>();
  #atBegin: Map<string, string> | undefined;
  readonly #reported = new Map<string, string>();

  get(name: string): string {
    const key = keyOf(name);
    return this.#local.get(key) ?? this.#session.get(key) ?? SETTINGS[key]?.initial ?? '';
  }

  isOn(name: string): boolean {
    return ON.test(this.get(name));
  }

  durationMs(name: string): number {
    const [, count, unit = 'ms'] = DURATION.exec(this.get(name)) ?? [];
    return Math.min(Number(count) * (UNIT_MS[unit] ?? 1), 2 ** 31 - 1);
  }

  all(): [name: string, value: string][] {
    return Object.keys(SETTINGS).map((name) => [name, this.get(name)]);
  }

  initial(name: string): string {
    const key = keyOf(name);
    return this.#initial.get(key) ?? SETTINGS[key]?.initial ?? '';
  }

  set(name: string, value: string, isLocal = false): void {
    const key = keyOf(name);
    const { initial, fixedAt, form = ANYTHING } = SETTINGS[key] ?? {};
    if (fixedAt?.test(value) || (fixedAt && value === initial)) return;
    if (fixedAt) throw notSupported(`${key} is always ${initial} here, and cannot be ${shown(value)}.`);
    if (!form.test(value) || value.length > MAX_VALUE_LENGTH)
      throw new PgError('22023', `${key} cannot be ${shown(value)}.`);
    const changed = isLocal ? this.#local : this.#session;
    if (changed.size >= MAX_CHANGED && !changed.has(key))
      throw new PgError('54000', `A connection can change at most ${MAX_CHANGED} settings.`);
    this.#local.delete(key);
    changed.set(key, form === BOOLEAN ? (ON.test(value) ? 'on' : 'off') : value);
  }

  keepAsInitial(): void {
    this.#initial = new Map(this.#session);
  }

  resetAll(): void {
    this.#session = new Map(this.#initial);
  }

  begin(): void {
    this.#atBegin = new Map(this.#session);
  }

  end(isCommitted: boolean): void {
    if (!isCommitted && this.#atBegin) this.#session = this.#atBegin;
    this.#atBegin = undefined;
    this.#local.clear();
  }

  /** The values that the client has yet to be told of. */
  unreported(): [name: string, value: string][] {
    const changed = Object.keys(SETTINGS)
      .filter((name) => SETTINGS[name]?.isReported)
      .map((name): [string, string] => [name, this.get(name)])
      .filter(([name, value]) => this.#reported.get(name) !== value);
    for (const [name, value] of changed) this.#reported.set(name, value);
    return changed;
  }
}
