import { PeopleIcon } from '@primer/octicons-react';
import type { ReactNode } from 'react';
import { caller, type Grant, isOwner } from '../api/caller.ts';
import { useListing } from '../api/queries.ts';
import { Badge, List, PageHeader } from '../parts/basics.tsx';
import { Empty, Loaded } from '../parts/states.tsx';
import { Drop, JoinRole, LeaveRole, NewGrant, NewRole, NewToken, NewUser, Revoke } from '../users/forms.tsx';

interface User {
  name: string;
  iam: string | null;
  roles: string[];
}

interface Role {
  name: string;
  members: string[];
}

function keyOf({ grantee, privilege, type, name }: Grant): string {
  return [grantee, privilege, type, name].join(' ');
}

/** Leaves out the grants of shares, whose recipients can have a user's name. */
function grantsTo(grants: Grant[], name: string): Grant[] {
  return grants.filter(({ grantee, type }) => grantee === name && type !== 'SHARE');
}

function Held({ grants }: { grants: Grant[] }): ReactNode {
  return grants.map((grant) => (
    <li key={keyOf(grant)}>
      <Badge tone="good">{grant.privilege}</Badge> on the {grant.type.toLowerCase()}{' '}
      <strong>{grant.name}</strong>
      <Revoke grant={grant} />
    </li>
  ));
}

function UserCard({ user, roles, grants }: { user: User; roles: Role[]; grants: Grant[] }): ReactNode {
  const own = grantsTo(grants, user.name);
  const otherRoles = roles.map(({ name }) => name).filter((name) => !user.roles.includes(name));
  return (
    <article className="card padded item" aria-label={user.name}>
      <header className="row">
        <strong>{user.name}</strong>
        <span className="mono muted">{user.iam}</span>
        <div className="row end">
          {otherRoles.length > 0 && <JoinRole user={user.name} roles={otherRoles} />}
          {!user.iam && <NewToken user={user.name} />}
          <Drop kind="user" name={user.name} />
          <NewGrant grantee={user.name} />
        </div>
      </header>
      <ul className="grants">
        {user.roles.map((role) => (
          <li key={role}>
            <Badge>Role</Badge> <strong>{role}</strong>
            <span className="muted">
              {grantsTo(grants, role)
                .map(({ privilege, name }) => `${privilege} on ${name}`)
                .join(', ')}
            </span>
            <LeaveRole user={user.name} role={role} />
          </li>
        ))}
        <Held grants={own} />
        {own.length + user.roles.length === 0 && <li className="muted">No rights yet.</li>}
      </ul>
    </article>
  );
}

function RoleCard({ role: { name, members }, grants }: { role: Role; grants: Grant[] }): ReactNode {
  const own = grantsTo(grants, name);
  return (
    <article className="card padded item" aria-label={name}>
      <header className="row">
        <strong>{name}</strong>
        <span className="muted">{members.join(', ') || 'No members'}</span>
        <div className="row end">
          <Drop kind="role" name={name} />
          <NewGrant grantee={name} />
        </div>
      </header>
      <ul className="grants">
        <Held grants={own} />
        {own.length === 0 && <li className="muted">No rights yet.</li>}
      </ul>
    </article>
  );
}

function Everyone({ grants }: { grants: Grant[] }): ReactNode {
  const users = useListing<User>('SHOW USERS');
  const roles = useListing<Role>('SHOW ROLES');
  return (
    <>
      <Loaded query={users}>
        {(all) =>
          all.length > 0 ? (
            all.map((user) => (
              <UserCard key={user.name} user={user} roles={roles.data ?? []} grants={grants} />
            ))
          ) : (
            <p className="card padded muted">No users yet. Each gets a token, and signs in here with it.</p>
          )
        }
      </Loaded>
      <h2>Roles</h2>
      <Loaded query={roles}>
        {(all) =>
          all.length > 0 ? (
            all.map((role) => <RoleCard key={role.name} role={role} grants={grants} />)
          ) : (
            <p className="card padded muted">
              None yet. A role gives the same rights to each of its members.
            </p>
          )
        }
      </Loaded>
    </>
  );
}

function OwnRights({ grants }: { grants: Grant[] }): ReactNode {
  if (grants.length === 0) return <Empty icon={PeopleIcon} title="You have been granted nothing yet" />;
  return (
    <List headings={['Privilege', 'On', 'Granted to']}>
      {grants.map((grant) => (
        <tr key={keyOf(grant)}>
          <td className="tight">
            <Badge tone="good">{grant.privilege}</Badge>
          </td>
          <td>
            The {grant.type.toLowerCase()} <strong>{grant.name}</strong>
          </td>
          <td className="muted">{grant.grantee === caller().name ? 'You' : `Your role ${grant.grantee}`}</td>
        </tr>
      ))}
    </List>
  );
}

export function UsersPage(): ReactNode {
  const grants = useListing<Grant>('SHOW GRANTS');
  const Content = isOwner() ? Everyone : OwnRights;
  return (
    <>
      {isOwner() ? (
        <PageHeader title="Users" about="Each has only what is granted to them, or to one of their roles.">
          <NewRole />
          <NewUser />
        </PageHeader>
      ) : (
        <PageHeader title="Your rights" about="Only the lake's owner can change them." />
      )}
      <Loaded query={grants}>{(all) => <Content grants={all} />}</Loaded>
    </>
  );
}
