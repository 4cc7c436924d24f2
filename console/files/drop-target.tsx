// Files can be dropped on any page. Nothing is sent until its table has been confirmed.
import { UploadIcon } from '@primer/octicons-react';
import { useQuery } from '@tanstack/react-query';
import pMap from 'p-map';
import { createContext, type DragEvent, type FormEvent, type ReactNode, use, useRef, useState } from 'react';
import { useLocation, useRoute } from 'wouter';
import { useRights } from '../api/caller.ts';
import { nameOf, useCatalog } from '../api/queries.ts';
import { Dialog } from '../parts/basics.tsx';
import { Loaded } from '../parts/states.tsx';
import { bytes, counted } from '../words.ts';
import { destinationOf, startUpload } from './uploads.ts';

const Choose = createContext((): void => undefined);

export function AddFiles({ isPrimary }: { isPrimary?: boolean }): ReactNode {
  const choose = use(Choose);
  if (!useRights()('MODIFY')) return null;
  return (
    <button className={isPrimary ? 'primary' : undefined} onClick={choose}>
      <UploadIcon /> Add files
    </button>
  );
}

function Confirm({ files, onClose }: { files: File[]; onClose: () => void }): ReactNode {
  const [, navigate] = useLocation();
  const open = useRoute('/tables/:name/:tab?')[1]?.name;
  const tables = useCatalog().data ?? [];
  const names = files.map(({ name }) => name);
  const suggested = useQuery({
    queryKey: ['destinations', open, names],
    queryFn: () => pMap(names, async (name) => open ?? (await destinationOf(name)) ?? '', { concurrency: 4 }),
  });
  const submit = (event: FormEvent<HTMLFormElement>): void => {
    event.preventDefault();
    const chosen = new FormData(event.currentTarget).getAll('table') as string[];
    for (const [index, file] of files.entries()) startUpload(file, chosen[index]?.trim() ?? '');
    onClose();
    navigate('/files');
  };
  return (
    <Dialog title={`Load ${counted(files.length, 'file')}`} onClose={onClose}>
      <Loaded query={suggested}>
        {(destinations) => (
          <form className="stack" onSubmit={submit}>
            <p className="muted">Each goes to the table beside it, which is created if need be.</p>
            {files.map((file, index) => (
              <label key={index} className="destination">
                <span className="clip">
                  <span className="name">{file.name}</span> <span className="muted">{bytes(file.size)}</span>
                </span>
                <input
                  name="table"
                  list="tables"
                  aria-label={`Table for ${file.name}`}
                  autoComplete="off"
                  pattern=".*\S.*"
                  required
                  autoFocus={index === 0}
                  defaultValue={destinations[index]}
                />
              </label>
            ))}
            <datalist id="tables">
              {tables.map(
                (table) => table.type === 'table' && <option key={nameOf(table)} value={nameOf(table)} />,
              )}
            </datalist>
            <footer>
              <button type="button" onClick={onClose}>
                Cancel
              </button>
              <button className="primary">Load</button>
            </footer>
          </form>
        )}
      </Loaded>
    </Dialog>
  );
}

export function DropTarget({ children }: { children: ReactNode }): ReactNode {
  const picker = useRef<HTMLInputElement>(null);
  const [isOver, setIsOver] = useState(false);
  const [files, setFiles] = useState<File[]>([]);
  const [folder, setFolder] = useState<string>();
  const add = (more: Iterable<File>): void => setFiles([...files, ...more]);
  const isOurs = (event: DragEvent): boolean => event.dataTransfer.types.includes('Files');
  const onDragOver = (event: DragEvent): void => {
    if (!isOurs(event)) return;
    event.preventDefault();
    setIsOver(true);
  };
  const onDrop = (event: DragEvent): void => {
    if (!isOurs(event)) return;
    event.preventDefault();
    event.stopPropagation();
    setIsOver(false);
    const entries = Array.from(event.dataTransfer.items, (item) => item.webkitGetAsEntry());
    const directory = entries.find((entry) => entry?.isDirectory);
    if (directory) setFolder(directory.name);
    else add(event.dataTransfer.files);
  };
  return (
    <div className="app" onDragOver={onDragOver} onDropCapture={onDrop}>
      <Choose value={() => picker.current?.click()}>{children}</Choose>
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ target }) => {
          add(target.files ?? []);
          target.value = '';
        }}
      />
      {isOver && (
        <div className="drop-cover" onDragLeave={() => setIsOver(false)}>
          <strong>Drop to load</strong>
        </div>
      )}
      {files.length > 0 && <Confirm key={files.length} files={files} onClose={() => setFiles([])} />}
      {folder !== undefined && (
        <Dialog title={`${folder} is a folder`} onClose={() => setFolder(undefined)}>
          <p>
            Drag the files that are in it, or load it whole with <code>silt drop</code>.
          </p>
          <footer>
            <button onClick={() => setFolder(undefined)}>Close</button>
          </footer>
        </Dialog>
      )}
    </div>
  );
}
