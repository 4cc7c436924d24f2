// The owner's forms for users, roles and grants.
import { PlusIcon } from '@primer/octicons-react';
import type { ReactNode } from 'react';
import { identifier, literal } from '../../lib/base/quote.ts';
import type { Grant } from '../api/caller.ts';
import { nameOf, useCatalog, useListing } from '../api/queries.ts';
import { cellsOf, type Result } from '../api/result.ts';
import { quoted } from '../api/sql.ts';
import { Field, Options, StatementButton } from '../parts/statement.tsx';

function shownToken(result: Result): ReactNode {
  const [name, token] = cellsOf(result, 0);
  if (!token)
    return <p>This is done, and there is no token to show. If {name} needs one, choose New token.</p>;
  return (
    <>
      <p>This is the token of {name}. It is shown only now, so copy it and pass it on.</p>
      <pre className="code token" aria-label="Token">
        {token}
      </pre>
    </>
  );
}

export function NewUser(): ReactNode {
  return (
    <StatementButton
      label={
        <>
          <PlusIcon /> New user
        </>
      }
      look="primary"
      title="New user"
      verb="Create"
      sql={(field) =>
        `CREATE USER ${identifier(field('name'))}${field('iam') && ` FOR IAM ${literal(field('iam'))}`}`
      }
      answer={shownToken}
    >
      <Field label="Name">
        <input name="name" required autoComplete="off" />
      </Field>
      <Field label="IAM role or user, in place of a token (only on AWS)">
        <input name="iam" placeholder="arn:aws:iam::…" autoComplete="off" />
      </Field>
    </StatementButton>
  );
}

export function NewRole(): ReactNode {
  return (
    <StatementButton
      label={
        <>
          <PlusIcon /> New role
        </>
      }
      title="New role"
      verb="Create"
      sql={(field) => `CREATE ROLE ${identifier(field('name'))}`}
    >
      <Field label="Name">
        <input name="name" required autoComplete="off" />
      </Field>
    </StatementButton>
  );
}

export function NewToken({ user }: { user: string }): ReactNode {
  return (
    <StatementButton
      label="New token…"
      look="quiet"
      title={`Give ${user} a new token?`}
      verb="Replace the token"
      isDangerous
      sql={() => `ALTER USER ${identifier(user)} ROTATE TOKEN`}
      answer={shownToken}
    >
      <p>The old one stops working at once.</p>
    </StatementButton>
  );
}

export function Drop({ kind, name }: { kind: 'user' | 'role'; name: string }): ReactNode {
  return (
    <StatementButton
      label="Drop…"
      look="quiet"
      title={`Drop the ${kind} ${name}?`}
      verb="Drop"
      isDangerous
      sql={() => `DROP ${kind.toUpperCase()} ${identifier(name)}`}
    >
      <p>
        {kind === 'user'
          ? 'Their grants end. The schedules, tests, views and derived tables that they made fail until you take them over.'
          : 'Its members lose what it was granted.'}
      </p>
    </StatementButton>
  );
}

export function JoinRole({ user, roles }: { user: string; roles: string[] }): ReactNode {
  return (
    <StatementButton
      label="Add to a role…"
      look="quiet"
      title={`Add ${user} to a role`}
      verb="Add"
      sql={(field) => `GRANT ${identifier(field('role'))} TO ${identifier(user)}`}
    >
      <Field label="Role">
        <select name="role">
          <Options values={roles} />
        </select>
      </Field>
    </StatementButton>
  );
}

export function LeaveRole({ user, role }: { user: string; role: string }): ReactNode {
  return (
    <StatementButton
      label="Remove…"
      name={`Remove from ${role}`}
      look="quiet"
      title={`Remove ${user} from ${role}?`}
      verb="Remove"
      isDangerous
      sql={() => `REVOKE ${identifier(role)} FROM ${identifier(user)}`}
    />
  );
}

/** Only a table's or view's name has a dot. */
function targetSql(name: string): string {
  return `${name.includes('.') ? 'TABLE' : 'SCHEMA'} ${quoted(name)}`;
}

export function NewGrant({ grantee }: { grantee: string }): ReactNode {
  const tables = useCatalog().data ?? [];
  const schemas = useListing<{ name: string }>('SHOW SCHEMAS').data ?? [];
  return (
    <StatementButton
      label="Grant…"
      title={`Grant to ${grantee}`}
      verb="Grant"
      sql={(field) => `GRANT ${field('privilege')} ON ${targetSql(field('on'))} TO ${identifier(grantee)}`}
    >
      <Field label="Privilege">
        <select name="privilege">
          <option value="SELECT">SELECT: read</option>
          <option value="MODIFY">MODIFY: add rows and files, and with SELECT change them</option>
          <option value="ALL">ALL: also create, alter and drop</option>
        </select>
      </Field>
      <Field label="On">
        <select name="on" required>
          <option value="">Choose…</option>
          <optgroup label="All that is in a schema, now or later">
            <Options values={schemas.map(({ name }) => name)} />
          </optgroup>
          <optgroup label="One table or view">
            <Options values={tables.map(nameOf)} />
          </optgroup>
        </select>
      </Field>
    </StatementButton>
  );
}

export function Revoke({ grant: { grantee, privilege, type, name } }: { grant: Grant }): ReactNode {
  return (
    <StatementButton
      label="Revoke…"
      name={`Revoke ${privilege} on ${name}`}
      look="quiet"
      title={`Revoke this from ${grantee}?`}
      verb="Revoke"
      isDangerous
      sql={() => `REVOKE ${privilege} ON ${type} ${quoted(name)} FROM ${identifier(grantee)}`}
    >
      {privilege === 'ALL' && <p>This also takes any SELECT and MODIFY that {grantee} was granted on it.</p>}
    </StatementButton>
  );
}
