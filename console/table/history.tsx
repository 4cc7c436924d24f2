import { HistoryIcon, TerminalIcon } from '@primer/octicons-react';
import { type KeyboardEvent, type ReactNode, useState } from 'react';
import { Link } from 'wouter';
import type { HistoryEntry } from '../../lib/table/describe.ts';
import { useRights } from '../api/caller.ts';
import { tablePath } from '../api/client.ts';
import { type Detail, useRead } from '../api/queries.ts';
import { quoted } from '../api/sql.ts';
import { sqlLink, useParameter, usePinnedVersion, useVersionInAddress } from '../links.ts';
import { Badge, Choice, Facts, Time } from '../parts/basics.tsx';
import { Empty, Loaded } from '../parts/states.tsx';
import { sentence, utc } from '../words.ts';
import { Changes } from './changes.tsx';
import { Restore } from './restore.tsx';
import { Rows } from './rows.tsx';

const PAGE = 100;

/** A link may pick a version far down the list. */
function reveal(button: HTMLButtonElement | null): void {
  button?.scrollIntoView({ block: 'nearest' });
}

function Timeline(props: {
  commits: HistoryEntry[];
  picked: number;
  onPick: (version: number) => void;
}): ReactNode {
  const onKeyDown = (event: KeyboardEvent<HTMLButtonElement>): void => {
    const item = event.currentTarget.parentElement;
    const next = { ArrowDown: item?.nextElementSibling, ArrowUp: item?.previousElementSibling }[event.key];
    if (!next) return;
    event.preventDefault();
    next.querySelector('button')?.focus();
    next.querySelector('button')?.click();
  };
  const hasPicked = props.commits.some(({ version }) => version === props.picked);
  return (
    <ol aria-label="Versions">
      {props.commits.map(({ version, operation, timestamp, sources }, index) => (
        <li key={version}>
          <button
            ref={version === props.picked ? reveal : undefined}
            aria-label={`Version ${version}: ${operation}`}
            aria-current={version === props.picked}
            tabIndex={(hasPicked ? version === props.picked : index === 0) ? 0 : -1}
            onClick={() => props.onPick(version)}
            onKeyDown={onKeyDown}
          >
            <strong className="clip">
              <span className="muted">v{version}</span> {sentence(operation?.replace('TBL', '') ?? 'commit')}
            </strong>
            <small className="clip">
              <Time at={timestamp} />
              {sources[0] && ` · ${sources[0].split('/').at(-1)}`}
              {sources.length > 1 && ` +${sources.length - 1}`}
            </small>
          </button>
        </li>
      ))}
    </ol>
  );
}

function commitFacts(commit: HistoryEntry): [string, ReactNode][] {
  const { userName, engineInfo, userMetadata, sources, operationParameters, operationMetrics } = commit;
  const facts = {
    Operation: commit.operation,
    By: userName,
    Engine: engineInfo,
    Note: userMetadata,
    From: sources.join(', '),
  };
  return Object.entries({ ...facts, ...operationParameters, ...operationMetrics }).filter(
    ([, value]) => value,
  );
}

function Version({ detail, commit }: { detail: Detail; commit: HistoryEntry }): ReactNode {
  const [given, setView] = useParameter('view');
  const views = ['changes', 'rows', 'details'] as const;
  const view = views.find((one) => one === given) ?? 'changes';
  const { version, readable } = commit;
  const may = useRights();
  return (
    <section className="version" aria-label={`Version ${version}`}>
      <header className="row">
        <h2>Version {version}</h2>
        {version === detail.version && <Badge tone="good">Current</Badge>}
        <span className="muted">{utc(commit.timestamp)}</span>
        <div className="row end">
          <Choice label="Show" options={views} value={view} onChange={setView} />
          {readable && (
            <Link
              className="button"
              href={sqlLink(`SELECT *\nFROM ${quoted(detail.name)} VERSION AS OF ${version}\nLIMIT 1000`)}
            >
              <TerminalIcon /> Query version
            </Link>
          )}
          {readable && version < detail.version && may('MODIFY', detail.name) && (
            <Restore detail={detail} version={version} />
          )}
        </div>
      </header>
      {view === 'details' ? (
        <div className="card padded scroll">
          <Facts facts={commitFacts(commit)} />
        </div>
      ) : !readable ? (
        <Empty icon={HistoryIcon} title="Vacuum has let this version go">
          <p>Its rows can no longer be read. A tag keeps a version for good.</p>
        </Empty>
      ) : view === 'rows' ? (
        <Rows table={detail.name} version={version} />
      ) : (
        <Changes table={detail.name} commit={commit}>
          <Facts facts={commitFacts(commit)} />
        </Changes>
      )}
    </section>
  );
}

export function History({ detail }: { detail: Detail }): ReactNode {
  const [given, setVersion] = usePinnedVersion();
  useVersionInAddress(detail.version);
  const [wanted, setWanted] = useState(PAGE);
  const picked = /^\d+$/.test(given) ? Number(given) : detail.version;
  const limit = Math.max(wanted, Math.ceil((detail.version - picked + 1) / PAGE) * PAGE);
  const query = useRead<{ rows: HistoryEntry[] }>(
    tablePath(detail.name, '/history', { limit }),
    detail.version,
  );
  return (
    <Loaded query={query}>
      {({ rows }) => {
        const commit = given ? rows.find(({ version }) => String(version) === given) : rows[0];
        return (
          <div className="history">
            <div className="timeline">
              <Timeline
                commits={rows}
                picked={commit?.version ?? picked}
                onPick={(version) => setVersion(String(version))}
              />
              {rows.length === limit && (
                <button className="more" onClick={() => setWanted(limit + PAGE)}>
                  Show older
                </button>
              )}
            </div>
            {commit ? (
              <Version key={commit.version} detail={detail} commit={commit} />
            ) : (
              <Empty icon={HistoryIcon} title={`The log has no version ${given}`} />
            )}
          </div>
        );
      }}
    </Loaded>
  );
}
