import { ChevronDownIcon, ChevronRightIcon, XIcon } from '@primer/octicons-react';
import { useQuery } from '@tanstack/react-query';
import pLimit from 'p-limit';
import { type FormEvent, type ReactNode, useState } from 'react';
import { useLocation, useRoute } from 'wouter';
import { nameOf, useCatalog } from '../api/queries.ts';
import { Badge, Dialog } from '../parts/basics.tsx';
import { bytes, counted } from '../words.ts';
import { Preview, usePreview, Verdict } from './preview.tsx';
import { destinationOf, startUpload } from './uploads.ts';

/** What browsers and file managers add to the name of a second copy, as in `orders (1).csv`. */
const COPY_MARK = /( ?\(\d+\)|( -)? copy( \d+)?)+(?=\.|$)/i;
const fewAtOnce = pLimit(4);

export interface ChosenFile {
  id: number;
  file: File;
}

/** It does not wait for the dry run, which a large file may not get. A route may lead to another table. */
function Novelty({ table, file }: { table: string; file: File }): ReactNode {
  const names = useCatalog().data?.map(nameOf);
  const { data: destination } = useQuery({
    queryKey: ['destination', table, file.name],
    queryFn: () => fewAtOnce(() => destinationOf(`${table}/${file.name}`)),
    enabled: table !== '',
  });
  if (!destination) return null;
  return names?.includes(destination) ? <Badge>Existing table</Badge> : <Badge tone="warn">New table</Badge>;
}

function Destination(
  props: ChosenFile & { isOpen: boolean; onToggle: () => void; onRemove: () => void },
): ReactNode {
  const { id, file, isOpen } = props;
  const shown = useRoute('/tables/:name/:tab?')[1]?.name;
  const suggested = useQuery({
    queryKey: ['destination', id],
    queryFn: async () =>
      shown ?? (await fewAtOnce(() => destinationOf(file.name.replace(COPY_MARK, '')))) ?? '',
    staleTime: Infinity,
    meta: { isFixed: true },
  });
  const [typed, setTyped] = useState<string>();
  const table = typed ?? suggested.data ?? '';
  const preview = usePreview(id, file, table.trim());
  return (
    <li aria-label={file.name}>
      <div className="destination">
        <button type="button" className="quiet" aria-expanded={isOpen} onClick={props.onToggle}>
          {isOpen ? <ChevronDownIcon /> : <ChevronRightIcon />}
          <span className="clip name">{file.name}</span> {bytes(file.size)}
        </button>
        <input
          // The first has the focus, so that Enter loads. It is not there to be filled in until its suggestion is.
          key={String(suggested.isPending)}
          name="table"
          list="tables"
          aria-label={suggested.isPending ? 'Finding its table' : `Table for ${file.name}`}
          autoComplete="off"
          pattern=".*\S.*"
          required
          autoFocus={isOpen}
          value={table}
          onChange={({ target }) => setTyped(target.value)}
        />
        <span>
          <Novelty table={table.trim()} file={file} />
        </span>
        <Verdict file={file} query={preview} />
        <button type="button" className="quiet" aria-label="Leave out" onClick={props.onRemove}>
          <XIcon />
        </button>
      </div>
      {isOpen && <Preview file={file} query={preview} />}
    </li>
  );
}

/** It closes by leaving no file chosen. */
export function LoadDialog(props: {
  files: ChosenFile[];
  onChange: (files: ChosenFile[]) => void;
}): ReactNode {
  const { files, onChange } = props;
  const [, navigate] = useLocation();
  const [openId, setOpenId] = useState(files[0]?.id);
  const tables = useCatalog().data ?? [];
  const submit = (event: FormEvent<HTMLFormElement>): void => {
    event.preventDefault();
    const chosen = new FormData(event.currentTarget).getAll('table') as string[];
    for (const [index, { file }] of files.entries()) startUpload(file, chosen[index]?.trim() ?? '');
    onChange([]);
    navigate('/files');
  };
  return (
    <Dialog title={`Load ${counted(files.length, 'file')}`} onClose={() => onChange([])}>
      <form className="stack load" onSubmit={submit}>
        <p className="muted">
          Each is checked against the table beside it. None is loaded until you press Load.
        </p>
        <ul>
          {files.map((chosen) => (
            <Destination
              key={chosen.id}
              {...chosen}
              isOpen={chosen.id === openId}
              onToggle={() => setOpenId(chosen.id === openId ? undefined : chosen.id)}
              onRemove={() => onChange(files.filter((other) => other !== chosen))}
            />
          ))}
        </ul>
        <datalist id="tables">
          {tables.map(
            (table) => table.type === 'table' && <option key={nameOf(table)} value={nameOf(table)} />,
          )}
        </datalist>
        <footer>
          <button type="button" onClick={() => onChange([])}>
            Cancel
          </button>
          <button className="primary">Load</button>
        </footer>
      </form>
    </Dialog>
  );
}
