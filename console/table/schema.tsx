import type { ReactNode } from 'react';
import type { ColumnInfo } from '../../lib/table/describe.ts';
import { isCode } from '../api/client.ts';
import { type Detail, useListing } from '../api/queries.ts';
import { quoted } from '../api/sql.ts';
import { Badge, Facts, List } from '../parts/basics.tsx';
import { CellText } from '../parts/cell.tsx';
import { Failure, Loaded } from '../parts/states.tsx';
import { bytes, utc } from '../words.ts';
import { type Figures, hasOrder, useFigures } from './figures.ts';

function FigureCells({ column, figures }: { column: ColumnInfo; figures: Figures }): ReactNode {
  const { nulls, min, max, distinct } = figures.byName.get(column.name) ?? {};
  const count = (text: string | null | undefined): string => (text ? BigInt(text).toLocaleString('en') : '');
  const bound = (cell: string | null = null): ReactNode => (
    <td className="mono">
      <span className="clip bound" title={cell ?? undefined}>
        {cell === null ? (figures.isCounted || !hasOrder(column)) && '–' : <CellText cell={cell} />}
      </span>
    </td>
  );
  return (
    <>
      <td className="number">{count(nulls)}</td>
      <td className="number">{count(distinct)}</td>
      {bound(min)}
      {bound(max)}
    </>
  );
}

function Counting({ detail, figures }: { detail: Detail; figures: Figures }): ReactNode {
  const isView = detail.format === 'view';
  const about = figures.isCounted
    ? `Counted over all the rows${isView ? '' : ` of version ${figures.version}`}.`
    : isView
      ? "The figures take a run of the view's query."
      : `These figures come from the log. The blank ones take a read of all ${bytes(detail.sizeInBytes)}.`;
  return (
    <div className="row muted" role="status">
      {figures.isCounting ? 'Counting…' : about}
      <button className="end" onClick={figures.isCounting ? figures.stop : figures.count}>
        {figures.isCounting ? 'Stop' : figures.isCounted ? 'Count again' : 'Count'}
      </button>
    </div>
  );
}

function Columns({ detail }: { detail: Detail }): ReactNode {
  const figures = useFigures(detail);
  return (
    <>
      {!figures.isSmall && <Counting detail={detail} figures={figures} />}
      <Failure error={figures.error} />
      <List headings={['Column', 'Type', '#Nulls', '#Distinct', 'Least', 'Greatest']}>
        {detail.columns.map((column) => (
          <tr key={column.name}>
            <td>
              <div className="row">
                <span className="name">{column.name}</span>
                {!column.nullable && <Badge>Not null</Badge>}
                {detail.partitionColumns.includes(column.name) && <Badge>Partition</Badge>}
                {detail.clusteringColumns.includes(column.name) && <Badge>Clustering</Badge>}
              </div>
              {column.comment && <small className="under">{column.comment}</small>}
            </td>
            <td className="mono muted">{column.type}</td>
            <FigureCells column={column} figures={figures} />
          </tr>
        ))}
      </List>
    </>
  );
}

function Definition({ detail }: { detail: Detail }): ReactNode {
  const query = useListing<{ createtab_stmt: string }>(
    `SHOW CREATE ${detail.format === 'view' ? 'VIEW' : 'TABLE'} ${quoted(detail.name)}`,
    { version: detail.version },
  );
  if (isCode(query.error, 'access_denied'))
    return <p className="card padded muted">{query.error?.message}</p>;
  return (
    <Loaded query={query}>
      {([row]) => (
        <pre className="code" aria-label="Definition">
          {row?.createtab_stmt}
        </pre>
      )}
    </Loaded>
  );
}

export function Schema({ detail }: { detail: Detail }): ReactNode {
  const stored: [string, ReactNode][] = [
    ['Location', detail.location],
    ['Id', detail.id],
    ['Created', detail.createdAt ? utc(detail.createdAt) : '–'],
    ['Protocol', `reader ${detail.minReaderVersion}, writer ${detail.minWriterVersion}`],
    ['Features', detail.tableFeatures.join(', ') || '–'],
  ];
  return (
    <>
      <Columns detail={detail} />
      <h2>Definition</h2>
      <Definition detail={detail} />
      {detail.format === 'delta' && (
        <>
          <h2>Storage and properties</h2>
          <div className="card padded">
            <Facts facts={[...stored, ...Object.entries(detail.properties)]} />
          </div>
        </>
      )}
    </>
  );
}
