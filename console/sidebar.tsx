import {
  ChecklistIcon,
  ClockIcon,
  DatabaseIcon,
  InboxIcon,
  MoonIcon,
  PeopleIcon,
  PulseIcon,
  SunIcon,
  TerminalIcon,
  WorkflowIcon,
} from '@primer/octicons-react';
import type { ReactNode } from 'react';
import { Link, useLocation } from 'wouter';
import { isOwner } from './api/caller.ts';
import { nameOf, useCatalog, useProblems } from './api/queries.ts';
import { tableLink } from './links.ts';
import { Account } from './sign-in.tsx';
import { toggleTheme, useIsDark } from './theme.ts';
import { counted } from './words.ts';

const LISTED_TABLES = 300;

export const PLACES = [
  { path: '/', label: 'Catalog', key: 'c', icon: DatabaseIcon },
  { path: '/sql', label: 'SQL', key: 's', icon: TerminalIcon },
  { path: '/files', label: 'Files', key: 'f', icon: InboxIcon },
  { path: '/lineage', label: 'Lineage', key: 'l', icon: WorkflowIcon },
  { path: '/schedules', label: 'Schedules', key: 'h', icon: ClockIcon },
  { path: '/tests', label: 'Tests', key: 't', icon: ChecklistIcon },
  { path: '/users', label: 'Users', labelForUser: 'Your rights', key: 'u', icon: PeopleIcon },
  { path: '/activity', label: 'Activity', key: 'a', icon: PulseIcon },
];

export function Sidebar({ lake }: { lake: string }): ReactNode {
  const [path] = useLocation();
  const tables = useCatalog().data ?? [];
  const problems = useProblems().data?.length ?? 0;
  const isDark = useIsDark();
  const places = PLACES.map((place) => ({
    ...place,
    label: isOwner() ? place.label : (place.labelForUser ?? place.label),
  }));
  return (
    <aside className="sidebar">
      <div className="brand">
        <img src="/assets/icon.svg" alt="" width={30} height={30} />
        <div>
          <strong>Siltlake</strong>
          <small title={lake}>{lake}</small>
        </div>
      </div>
      <nav aria-label="Pages">
        {places.map((place) => (
          <Link
            key={place.path}
            href={place.path}
            aria-label={place.label}
            title={`${place.label} (g, then ${place.key})`}
            aria-current={path === place.path ? 'page' : undefined}
          >
            <place.icon />
            <span className="label">{place.label}</span>
            {place.path === '/activity' && problems > 0 && (
              <span className="badge bad" title={counted(problems, 'problem')}>
                {problems}
              </span>
            )}
          </Link>
        ))}
      </nav>
      <nav className="tables" aria-label="Tables">
        {[...Map.groupBy(tables.slice(0, LISTED_TABLES), ({ schema }) => schema)].map(([schema, entries]) => (
          <section key={schema}>
            <h2>{schema}</h2>
            {entries.map((entry) => (
              <Link
                key={entry.name}
                href={tableLink(nameOf(entry))}
                aria-current={path.split('/')[2] === nameOf(entry) ? 'page' : undefined}
              >
                <span className="clip">{entry.name}</span>
              </Link>
            ))}
          </section>
        ))}
        {tables.length > LISTED_TABLES && <Link href="/">{tables.length - LISTED_TABLES} more…</Link>}
      </nav>
      <Account />
      <button className="quiet" aria-label={isDark ? 'Light mode' : 'Dark mode'} onClick={toggleTheme}>
        {isDark ? <SunIcon /> : <MoonIcon />}
        <span className="label">{isDark ? 'Light mode' : 'Dark mode'}</span>
      </button>
    </aside>
  );
}
