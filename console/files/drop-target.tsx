// Files can be dropped on any page. Nothing is loaded until its table has been confirmed.
import { UploadIcon } from '@primer/octicons-react';
import { createContext, type DragEvent, type ReactNode, use, useRef, useState } from 'react';
import { useRights } from '../api/caller.ts';
import { Dialog } from '../parts/basics.tsx';
import { type ChosenFile, LoadDialog } from './load-dialog.tsx';

let lastId = 0;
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

export function DropTarget({ children }: { children: ReactNode }): ReactNode {
  const picker = useRef<HTMLInputElement>(null);
  const [isOver, setIsOver] = useState(false);
  const [files, setFiles] = useState<ChosenFile[]>([]);
  const [folder, setFolder] = useState<string>();
  const add = (more: Iterable<File>): void =>
    setFiles([...files, ...Array.from(more, (file) => ({ id: ++lastId, file }))]);
  const mayLoad = useRights()('MODIFY');
  const isOurs = (event: DragEvent): boolean => event.dataTransfer.types.includes('Files');
  const onDragOver = (event: DragEvent): void => {
    if (!isOurs(event)) return;
    event.preventDefault();
    if (mayLoad) setIsOver(true);
    else event.dataTransfer.dropEffect = 'none';
  };
  const onDrop = (event: DragEvent): void => {
    if (!isOurs(event)) return;
    event.preventDefault();
    event.stopPropagation();
    setIsOver(false);
    if (!mayLoad) return;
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
      {files.length > 0 && <LoadDialog files={files} onChange={setFiles} />}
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
