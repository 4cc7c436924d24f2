import { QuestionIcon } from '@primer/octicons-react';
import { lazy, type ReactNode, Suspense, useEffect } from 'react';
import { Link, Route, Switch, useLocation } from 'wouter';
import { useCaller } from './api/caller.ts';
import { isCode } from './api/client.ts';
import { useCatalog } from './api/queries.ts';
import { DropTarget } from './files/drop-target.tsx';
import { ActivityPage } from './pages/activity.tsx';
import { CatalogPage } from './pages/catalog.tsx';
import { FilesPage } from './pages/files.tsx';
import { LineagePage } from './pages/lineage.tsx';
import { SchedulesPage } from './pages/schedules.tsx';
import { TablePage } from './pages/table.tsx';
import { TestsPage } from './pages/tests.tsx';
import { UsersPage } from './pages/users.tsx';
import { Boundary, Empty, Loaded, Loading } from './parts/states.tsx';
import { PLACES, Sidebar } from './sidebar.tsx';
import { SignInPage } from './sign-in.tsx';

const SqlPage = lazy(async () => ({ default: (await import('./pages/sql.tsx')).SqlPage }));

/** `/` searches the catalog, and `g` followed by a page's letter goes there. */
function useShortcuts(): void {
  const [, navigate] = useLocation();
  useEffect(() => {
    let previous = '';
    const onKey = (event: KeyboardEvent): void => {
      const isTyping = (event.target as Element).closest(
        'input, select, textarea, dialog, [contenteditable]',
      );
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      const place = PLACES.find(({ key }) =>
        previous === 'g' ? key === event.key : key === 'c' && event.key === '/',
      );
      previous = event.key;
      if (!place) return;
      event.preventDefault();
      if (location.pathname !== place.path) navigate(place.path);
      if (event.key === '/') requestAnimationFrame(() => document.getElementById('search')?.focus());
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, [navigate]);
}

function Pages(): ReactNode {
  return (
    <Switch>
      <Route path="/" component={CatalogPage} />
      <Route path="/tables/:name/:tab?">
        {({ name, tab }) => <TablePage key={name} name={name} tab={tab} />}
      </Route>
      <Route path="/sql">{() => <SqlPage />}</Route>
      <Route path="/files" component={FilesPage} />
      <Route path="/lineage" component={LineagePage} />
      <Route path="/schedules" component={SchedulesPage} />
      <Route path="/tests" component={TestsPage} />
      <Route path="/users" component={UsersPage} />
      <Route path="/activity" component={ActivityPage} />
      <Route>
        <Empty icon={QuestionIcon} title="There is no such page">
          <Link href="/">Go to the catalog</Link>
        </Empty>
      </Route>
    </Switch>
  );
}

export function App(): ReactNode {
  const catalog = useCatalog();
  const [path] = useLocation();
  const caller = useCaller();
  useShortcuts();
  if (isCode(caller.error ?? catalog.error, 'unauthorized')) return <SignInPage />;
  if (!caller.data) return <Loaded query={caller}>{() => null}</Loaded>;
  if (!catalog.isFetched) return <Loading />;
  return (
    <DropTarget>
      <button className="skip" onClick={() => document.querySelector('main')?.focus()}>
        Skip to the page
      </button>
      <Sidebar lake={caller.data.lake} />
      <main tabIndex={-1}>
        {catalog.data && catalog.error && (
          <p className="banner" role="alert">
            {catalog.error.message}
          </p>
        )}
        <Boundary key={path.split('/', 3).join()}>
          <Suspense fallback={<Loading />}>
            <Pages />
          </Suspense>
        </Boundary>
      </main>
    </DropTarget>
  );
}
