import type { ReactNode } from 'react';
import type { TableHealth } from '../../lib/lake/table/health.ts';
import { tablePath } from '../api/client.ts';
import { type Detail, useRead } from '../api/queries.ts';
import { Facts, List, Status, Time } from '../parts/basics.tsx';
import { Loaded } from '../parts/states.tsx';
import { bytes, counted, number, sentence } from '../words.ts';

const SHOWN_STEPS = 20;
const TRIGGERS = { commit: 'A commit', schedule: 'The schedule', hand: 'silt maintain' };

function FileSizes({ bands }: { bands: TableHealth['fileSizes'] }): ReactNode {
  const most = Math.max(1, ...bands.map(({ numFiles }) => numFiles));
  return bands.map(({ fromBytes, numFiles, sizeInBytes }, index) => {
    const end = bands[index + 1]?.fromBytes;
    return (
      <div key={fromBytes} className="band">
        <span className="muted">
          {end === undefined
            ? `${bytes(fromBytes)} or more`
            : index === 0
              ? `Under ${bytes(end)}`
              : `${bytes(fromBytes)} to ${bytes(end)}`}
        </span>
        <progress max={most} value={numFiles} aria-hidden />
        <span className="number">
          {numFiles > 0 ? `${counted(numFiles, 'file')}, ${bytes(sizeInBytes)}` : '–'}
        </span>
      </div>
    );
  });
}

export function Health({ detail }: { detail: Detail }): ReactNode {
  const query = useRead<TableHealth>(tablePath(detail.name, '/health'), detail.version);
  return (
    <Loaded query={query}>
      {({ fileSizes, targetFileBytes, numDeletedRows, maintenance }) => (
        <>
          <div className="halves">
            <section className="card padded">
              <h2>Data files by size</h2>
              <FileSizes bands={fileSizes} />
            </section>
            <section className="card padded">
              <h2>Upkeep</h2>
              <Facts
                facts={[
                  ['Mean file size', detail.numFiles > 0 ? bytes(detail.sizeInBytes / detail.numFiles) : '–'],
                  ['Target file size', bytes(targetFileBytes)],
                  ['Deleted rows still in files', number(numDeletedRows)],
                  ['Last maintenance', maintenance[0] ? <Time key="at" at={maintenance[0].at} /> : 'Never'],
                ]}
              />
            </section>
          </div>
          <h2>Maintenance</h2>
          {maintenance.length === 0 ? (
            <p className="card padded muted">
              None yet. It runs on the schedule, or now with <code>silt maintain {detail.name}</code>.
            </p>
          ) : (
            <List headings={['Work', 'Outcome', 'Why', 'Started by', 'When']}>
              {maintenance.slice(0, SHOWN_STEPS).map(({ action, outcome, reason, trigger, at }, index) => (
                <tr key={index}>
                  <td className="name">{sentence(action)}</td>
                  <td>
                    <Status status={outcome} />
                  </td>
                  <td>{reason}</td>
                  <td className="tight muted">{TRIGGERS[trigger]}</td>
                  <td className="tight muted">
                    <Time at={at} />
                  </td>
                </tr>
              ))}
            </List>
          )}
        </>
      )}
    </Loaded>
  );
}
