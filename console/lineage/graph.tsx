import { graphlib, layout } from '@dagrejs/dagre';
import { type ReactNode, useMemo } from 'react';
import { Link } from 'wouter';
import type { DerivedState, LineageGraph } from '../../lib/pipelines/lineage.ts';
import { tableLink } from '../links.ts';
import { Time } from '../parts/basics.tsx';
import { sentence } from '../words.ts';
import { Expectations } from './expectations.tsx';
import { Freshness } from './freshness.tsx';

const NODE_WIDTH = 320;

interface Point {
  x: number;
  y: number;
}

function heightOf(state: DerivedState | undefined): number {
  const expectations = Object.keys(state?.expectations ?? {}).length;
  return state ? 92 + (expectations && 34 + 22 * expectations) : 64;
}

function arrange({ edges, states }: LineageGraph): {
  nodes: Map<string, Point & { height: number }>;
  size: { width?: number; height?: number };
} {
  const graph = new graphlib.Graph().setGraph({
    rankdir: 'LR',
    ranksep: 60,
    nodesep: 28,
    marginx: 28,
    marginy: 28,
  });
  const names = [...new Set([...edges.flatMap(({ from, to }) => [from, to]), ...Object.keys(states)])];
  for (const name of names) graph.setNode(name, { width: NODE_WIDTH, height: heightOf(states[name]) });
  for (const { from, to } of edges) graph.setEdge(from, to, {});
  layout(graph);
  const { width, height } = graph.graph();
  return { nodes: new Map(names.map((name) => [name, graph.node(name)])), size: { width, height } };
}

function curve(from: Point, to: Point): string {
  const [start, end] = [from.x + NODE_WIDTH / 2, to.x - NODE_WIDTH / 2 - 2];
  return `M${start} ${from.y}C${start + 50} ${from.y} ${end - 50} ${to.y} ${end} ${to.y}`;
}

function State({ name, state }: { name: string; state: DerivedState }): ReactNode {
  return (
    <>
      <div className="row" title={state.refreshError ?? undefined}>
        <Freshness state={state} />
        <small>
          refreshed <Time at={state.lastRefreshAt} />
        </small>
      </div>
      <Expectations table={name} state={state} />
    </>
  );
}

export function Graph({ lineage, current }: { lineage: LineageGraph; current?: string }): ReactNode {
  const { nodes, size } = useMemo(() => arrange(lineage), [lineage]);
  const { edges, states } = lineage;
  const kindOf = (name: string): string =>
    states[name]?.derivedAs ?? (edges.some(({ to }) => to === name) ? 'clone' : 'table');
  return (
    <div className="card fill">
      <div className="graph">
        <div style={size}>
          <svg {...size} aria-hidden>
            <marker
              id="arrow"
              viewBox="0 0 8 8"
              refX="7"
              refY="4"
              markerWidth="6"
              markerHeight="6"
              orient="auto"
            >
              <path d="M0 0L8 4L0 8z" />
            </marker>
            {edges.map(({ from, to, kind }, index) => {
              const [start, end] = [nodes.get(from), nodes.get(to)];
              return (
                start &&
                end && (
                  <path
                    key={index}
                    className={`edge ${kind}`}
                    d={curve(start, end)}
                    markerEnd="url(#arrow)"
                  />
                )
              );
            })}
          </svg>
          {[...nodes].map(([name, { x, y, height }]) => (
            <article
              key={name}
              aria-label={name}
              className="node"
              aria-current={name === current}
              style={{ left: x - NODE_WIDTH / 2, top: y - height / 2, width: NODE_WIDTH, height }}
            >
              <Link href={tableLink(name)} className="clip" title={name}>
                {name}
              </Link>
              <small>{sentence(kindOf(name))}</small>
              {states[name] && <State name={name} state={states[name]} />}
            </article>
          ))}
        </div>
      </div>
      <footer className="bar legend">
        {Object.entries({ stream: 'Read as it grows', query: 'Read whole', clone: 'Cloned' }).map(
          ([kind, words]) => (
            <span key={kind}>
              <svg width="28" height="8" aria-hidden>
                <path className={`edge ${kind}`} d="M0 4H28" />
              </svg>
              {words}
            </span>
          ),
        )}
      </footer>
    </div>
  );
}
