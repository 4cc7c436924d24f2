import { strToU8, zipSync } from 'fflate';

/** A string that starts with `<` is a cell's XML. */
export type Row = (string | number | null)[];

const link = (id: string, type: string, target: string) =>
  `<Relationship Id="${id}" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/${type}" Target="${target}"/>`;

function cellXml(cell: Row[number]) {
  if (typeof cell !== 'string') return cell === null ? '<c/>' : `<c><v>${cell}</v></c>`;
  return cell.startsWith('<') ? cell : `<c t="inlineStr"><is><t>${cell}</t></is></c>`;
}

/** Style 1 is a date, and style 2 is `00000`. */
export function workbook(
  sheets: Record<string, Row[]>,
  { properties = '', strings = '', level = 6 as 0 | 6 } = {},
) {
  const names = Object.keys(sheets);
  const parts = {
    '_rels/.rels': `<Relationships>${link('b', 'officeDocument', 'xl/workbook.xml')}</Relationships>`,
    'xl/_rels/workbook.xml.rels': `<Relationships>${link('s', 'styles', '/xl/styles.xml')}${link('t', 'sharedStrings', 'strings.xml')}
      ${names.map((_, id) => link(`${id}`, 'worksheet', `${id}.xml`)).join('')}</Relationships>`,
    'xl/workbook.xml': `<x:workbook>${properties}${names.map((name, id) => `<x:sheet name="${name}" r:id="${id}"/>`).join('')}</x:workbook>`,
    'xl/styles.xml':
      '<styleSheet><numFmts><numFmt numFmtId="164" formatCode="00000"/></numFmts><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="164"/></cellXfs></styleSheet>',
    'xl/strings.xml': `<sst>${strings}</sst>`,
    ...Object.fromEntries(
      Object.values(sheets).map((rows, id) => [
        `xl/${id}.xml`,
        `<worksheet>${rows.map((row) => `<row>${row.map(cellXml).join('')}</row>`).join('')}</worksheet>`,
      ]),
    ),
  };
  return zipSync(Object.fromEntries(Object.entries(parts).map(([name, xml]) => [name, strToU8(xml)])), {
    level,
  });
}
