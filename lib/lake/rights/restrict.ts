// Closes to users the members of a library object that are not declared open to them.
import { ownerOnly } from '../../catalog/rights/rights.ts';
import type { SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';

/**
 * `user` is open, and relies on the resolver of the object. `owner` is a call that fails for a user. `internal` is
 * any other member that a user's lake does not have. The compiler demands an entry for every member.
 */
export type MemberRules<T> = {
  [Name in keyof T]-?:
    | 'user'
    | (T[Name] extends (...args: never[]) => Promise<unknown> ? 'owner' : 'internal');
};

/** `path` is how a program names the object, such as `lake.files`. */
export function restrict<T extends object>(
  target: T,
  path: string,
  rules: MemberRules<T>,
  resolver: Resolver,
): T {
  const refusal = (name: string): SiltError => {
    resolver.audit(`${path}.${name}`, 'refused');
    return ownerOnly(`${path}.${name}`);
  };
  return new Proxy(target, {
    get(_, name) {
      if (typeof name === 'symbol' || !(name in target) || name in Object.prototype)
        return Reflect.get(target, name);
      const rule: string | undefined = rules[name as keyof T];
      if (rule === 'owner') return () => Promise.reject(refusal(name));
      if (rule !== 'user') throw refusal(name);
      const member: unknown = target[name as keyof T];
      return typeof member === 'function' ? member.bind(target) : member;
    },
  });
}
