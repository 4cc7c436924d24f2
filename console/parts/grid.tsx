// Only the cells in view exist, so a result's size does not slow the page.
import { useVirtualizer } from '@tanstack/react-virtual';
import { type KeyboardEvent, type ReactNode, useId, useLayoutEffect, useMemo, useRef, useState } from 'react';
import { type Cell, cellsOf, isNumeric, type Result } from '../api/result.ts';
import { number } from '../words.ts';
import { CellDialog, CellText } from './cell.tsx';

const ROW_HEIGHT = 30;
const HEADER_HEIGHT = 46;
const CHARACTER_WIDTH = 7.6;
const PADDING = 26;
const SAMPLED_ROWS = 60;
/** In characters. */
const WIDEST_TEXT = 44;
const WIDEST_NAME = 640;
const WIDEST_TYPE = 240;

/** A column only grows, and a number is never cut short. */
function widened({ columns }: Result, widths: number[], rows: Cell[][]): number[] {
  const next = columns.map((column, index) => {
    const longest = Math.max(5, ...rows.map((cells) => cells[index]?.length ?? 0));
    const characters = isNumeric(column) ? longest : Math.min(longest, WIDEST_TEXT);
    return Math.max(widths[index] ?? 0, Math.ceil(characters * CHARACTER_WIDTH) + PADDING);
  });
  return next.some((width, index) => width !== widths[index]) ? next : widths;
}

/** Headings are measured, since their letters differ in width. A long one is cut only where the window is short of room. */
function headingWidths({ columns }: Result): number[] {
  const ruler = new OffscreenCanvas(1, 1).getContext('2d');
  const { fontFamily } = getComputedStyle(document.body);
  const room = (document.querySelector('main')?.clientWidth ?? 0) / columns.length;
  const widthOf = (text: string, font: string, widest: number): number => {
    if (ruler) ruler.font = `${font} ${fontFamily}`;
    return Math.min(ruler?.measureText(text).width ?? widest, Math.max(widest, room));
  };
  return columns.map(
    ({ name, type }) =>
      Math.ceil(Math.max(widthOf(name, '550 13px', WIDEST_NAME), widthOf(type, '12px', WIDEST_TYPE))) +
      PADDING,
  );
}

function sampleWidths(result: Result): number[] {
  const rows = result.lines.slice(0, SAMPLED_ROWS).map((_, index) => cellsOf(result, index));
  return widened(result, headingWidths(result), rows);
}

export interface GridProps {
  result: Result;
  label: string;
  classOf?: (cells: Cell[]) => string;
}

export function Grid({ result, label, classOf }: GridProps): ReactNode {
  const scroller = useRef<HTMLDivElement>(null);
  const id = useId();
  const [[activeRow, activeColumn], setActive] = useState([0, 0]);
  const [isOpen, setIsOpen] = useState(false);
  const sampled = useMemo(() => sampleWidths(result), [result]);
  const [grown, setGrown] = useState({ result, widths: sampled });
  const widths = grown.result === result ? grown.widths : sampled;
  const gutter = number(result.lines.length).length * CHARACTER_WIDTH + PADDING;
  // oxlint-disable-next-line react/incompatible-library -- Only with React Compiler, which the build does not use.
  const rows = useVirtualizer({
    count: result.lines.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    paddingStart: HEADER_HEIGHT,
    scrollPaddingStart: HEADER_HEIGHT,
    overscan: 8,
  });
  const columns = useVirtualizer({
    horizontal: true,
    count: result.columns.length,
    getScrollElement: () => scroller.current,
    estimateSize: (index) => widths[index] ?? 0,
    paddingStart: gutter,
    scrollPaddingStart: gutter,
    overscan: 3,
  });
  useLayoutEffect(() => columns.measure(), [columns, widths]);
  const shown = rows.getVirtualItems().map((row) => ({ ...row, cells: cellsOf(result, row.index) }));
  const needed = widened(
    result,
    widths,
    shown.map(({ cells }) => cells),
  );
  if (needed !== widths) setGrown({ result, widths: needed });
  const shownColumns = columns.getVirtualItems().flatMap(({ index, start, size }) => {
    const column = result.columns[index];
    return column ? [{ index, column, style: { left: start, width: size } }] : [];
  });
  const activeCell = (): Cell => cellsOf(result, activeRow)[activeColumn] ?? null;

  const onKeyDown = (event: KeyboardEvent): void => {
    const page = Math.floor(event.currentTarget.clientHeight / ROW_HEIGHT) - 2;
    const hasModifier = event.ctrlKey || event.metaKey;
    const far = hasModifier ? Infinity : 0;
    const moves: Record<string, [number, number]> = {
      ArrowUp: [-1, 0],
      ArrowDown: [1, 0],
      ArrowLeft: [0, -1],
      ArrowRight: [0, 1],
      PageUp: [-page, 0],
      PageDown: [page, 0],
      Home: [-far, -Infinity],
      End: [far, Infinity],
    };
    const move = moves[event.key];
    if (result.lines.length === 0 || event.altKey) return;
    if (move) {
      const row = Math.max(0, Math.min(activeRow + move[0], result.lines.length - 1));
      const column = Math.max(0, Math.min(activeColumn + move[1], result.columns.length - 1));
      setActive([row, column]);
      rows.scrollToIndex(row);
      columns.scrollToIndex(column);
    } else if (event.key === 'Enter' && !hasModifier) setIsOpen(true);
    else if (event.key === 'c' && hasModifier && getSelection()?.isCollapsed && isSecureContext)
      void navigator.clipboard.writeText(activeCell() ?? '');
    else return;
    event.preventDefault();
  };

  return (
    <>
      <div
        ref={scroller}
        className="grid"
        role="grid"
        tabIndex={0}
        aria-label={label}
        aria-rowcount={result.lines.length + 1}
        aria-colcount={result.columns.length}
        aria-activedescendant={`${id}-${activeRow}-${activeColumn}`}
        onKeyDown={onKeyDown}
      >
        <div className="sheet" style={{ height: rows.getTotalSize(), width: columns.getTotalSize() }}>
          <div role="row" aria-rowindex={1} className="heading" style={{ height: HEADER_HEIGHT }}>
            <div className="gutter" aria-hidden style={{ width: gutter }} />
            {shownColumns.map(({ index, column, style }) => (
              <div
                key={index}
                role="columnheader"
                aria-colindex={index + 1}
                className={isNumeric(column) ? 'number' : undefined}
                title={`${column.name}: ${column.type}`}
                style={style}
              >
                <strong>{column.name}</strong>
                <small>{column.type}</small>
              </div>
            ))}
          </div>
          {shown.map(({ index: row, start, cells }) => (
            <div
              key={row}
              role="row"
              aria-rowindex={row + 2}
              className={classOf?.(cells)}
              style={{ top: start, height: ROW_HEIGHT }}
            >
              <div className="gutter" aria-hidden style={{ width: gutter }}>
                {number(row + 1)}
              </div>
              {shownColumns.map(({ index, column, style }) => (
                <div
                  key={index}
                  id={`${id}-${row}-${index}`}
                  role="gridcell"
                  aria-colindex={index + 1}
                  aria-selected={row === activeRow && index === activeColumn}
                  className={isNumeric(column) ? 'number' : undefined}
                  style={style}
                  onMouseDown={() => setActive([row, index])}
                  onDoubleClick={() => setIsOpen(true)}
                >
                  <CellText cell={cells[index] ?? null} />
                </div>
              ))}
            </div>
          ))}
        </div>
        {result.lines.length === 0 && <p className="no-rows muted">No rows</p>}
      </div>
      {isOpen && (
        <CellDialog
          name={result.columns[activeColumn]?.name ?? ''}
          cell={activeCell()}
          onClose={() => setIsOpen(false)}
        />
      )}
    </>
  );
}
