import { QueryClientProvider } from '@tanstack/react-query';
import { createRoot } from 'react-dom/client';
import { takeTokenFromAddress } from './api/client.ts';
import { queryClient } from './api/queries.ts';
import { App } from './app.tsx';

takeTokenFromAddress();
// A tab that is open already does not load again for a new fragment.
addEventListener('hashchange', () => location.hash.startsWith('#token=') && location.reload());

const root = document.getElementById('root');
if (root) {
  createRoot(root).render(
    'rawJSON' in JSON ? (
      <QueryClientProvider client={queryClient}>
        <App />
      </QueryClientProvider>
    ) : (
      <p className="state">
        This browser would round long numbers. Use Chrome 123, Firefox 135, Safari 18.4 or later.
      </p>
    ),
  );
}
