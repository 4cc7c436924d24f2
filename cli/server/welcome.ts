// The sample file of a new lake, and the text that `silt start` prints when it is ready.
export const SAMPLE = {
  file: 'sample_sales.csv',
  content: `day,product,units,price
2026-12-01,tea,12,3.5
2026-12-01,coffee,30,4.25
2026-12-02,tea,9,3.5
2026-12-02,cocoa,14,3.9
2026-12-03,coffee,41,4.25
`,
};

function shellWord(text: string): string {
  return /^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** What to try next. */
export function welcome(url: string, location: string, landing: string, hasSample: boolean): string {
  const command = process.env.npm_lifecycle_event === 'start' ? 'npm run -s silt --' : 'silt';
  const silt = location === 'lake' ? command : `${command} --lake ${shellWord(location)}`;
  const table = hasSample ? 'sample_sales' : 'orders';
  const copy = landing.includes('://')
    ? `${silt} drop orders orders.csv`
    : `cp orders.csv ${shellWord(landing)}`;
  return `
Open ${url} in a browser for the console.
Drag a CSV, JSON, Excel or Parquet file onto it, or copy one into ${landing}, and it becomes a table.
In another terminal, try:

  ${copy}
  curl ${url}/v1/tables/${table}/rows
  ${silt} sql "SELECT * FROM ${table} VERSION AS OF 0"

Stop with Ctrl-C.
`;
}
