// Signing in or out loads the page anew, so that nothing of one person's is left in memory for the next.
import { KeyIcon, PersonIcon } from '@primer/octicons-react';
import { useMutation } from '@tanstack/react-query';
import { type FormEvent, type ReactNode, useState } from 'react';
import { caller, isOwner } from './api/caller.ts';
import { ask, forgetToken, hasToken, isCode, setToken } from './api/client.ts';
import { Dialog } from './parts/basics.tsx';
import { Empty, Failure } from './parts/states.tsx';
import { eraseSavedQueries } from './sql/saved.ts';

function signOut(): void {
  forgetToken();
  location.replace('/');
}

function TokenForm(): ReactNode {
  const signIn = useMutation({
    async mutationFn(token: string) {
      await ask('/v1/me', { token });
      setToken(token);
      location.reload();
    },
  });
  const submit = (event: FormEvent<HTMLFormElement>): void => {
    event.preventDefault();
    signIn.mutate((new FormData(event.currentTarget).get('token') as string).trim());
  };
  const isWrong = isCode(signIn.error, 'unauthorized');
  return (
    <>
      <form className="row" onSubmit={submit}>
        <input name="token" type="password" aria-label="Token" pattern="[ -~]+" required autoFocus />
        <button className="primary">Sign in</button>
      </form>
      <Failure error={isWrong ? new Error('This lake knows no such token.') : signIn.error} />
    </>
  );
}

export function SignInPage(): ReactNode {
  return (
    <Empty icon={KeyIcon} title="This lake needs a token">
      <p>
        Give the token that its owner made for you. If you are the owner, open the address that the server
        printed, or give the SILT_TOKEN that it was started with.
      </p>
      <TokenForm />
      {hasToken() && (
        <button className="quiet" onClick={signOut}>
          Forget my old token
        </button>
      )}
    </Empty>
  );
}

export function Account(): ReactNode {
  const [isOpen, setIsOpen] = useState(false);
  const name = isOwner() ? 'the owner' : caller().name;
  const close = (): void => setIsOpen(false);
  return (
    <>
      <button className="quiet" aria-label={`Signed in as ${name}`} onClick={() => setIsOpen(true)}>
        <PersonIcon />
        <span className="label clip">{isOwner() ? 'Owner' : name}</span>
      </button>
      {isOpen && (
        <Dialog title={`You are signed in as ${name}`} onClose={close}>
          {hasToken() ? (
            <p>
              Your drafts and your history of queries are stored in this browser. The console shows them to no
              one else, but on a shared computer you should erase them.
            </p>
          ) : (
            <>
              <p>This server asks its owner for no token. To act as one of the lake's users, give theirs.</p>
              <TokenForm />
            </>
          )}
          <footer>
            <button onClick={close}>Close</button>
            {hasToken() && (
              <>
                <button onClick={() => (eraseSavedQueries(), signOut())}>Erase and sign out</button>
                <button className="primary" onClick={signOut}>
                  Sign out
                </button>
              </>
            )}
          </footer>
        </Dialog>
      )}
    </>
  );
}
