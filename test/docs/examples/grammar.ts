// Spells out a grammar such as `DROP VIEW [IF EXISTS] v` as statements that a parser can try.

const PLACEHOLDERS: [RegExp, string][] = [
  [/,? …(?=[)\]}]| \[|$)/gm, ''],
  [/\(…\)/g, '(c)'],
  [/\bquery\b/g, 'SELECT 1'],
  [/\b(condition|expression|value|default)\b/g, '1'],
  [/\b(column|table|tables)\b/g, 'c'],
  [/\btype\b/g, 'INT'],
  [/LIMIT n\b/g, 'LIMIT 1'],
];

/** Each way to read the tokens up to the end of their group. The first takes no option and each first choice. */
function readings(tokens: string[]): string[] {
  const choices: string[] = [];
  let texts = [''];
  for (let token = tokens.shift(); token !== undefined && !/^[\]}]$/.test(token); token = tokens.shift()) {
    if (token === '|') {
      choices.push(...texts);
      texts = [''];
      continue;
    }
    const parts = token === '[' ? ['', ...readings(tokens)] : token === '{' ? readings(tokens) : [token];
    // One part varies at a time, since some options rule each other out, such as OR REPLACE and IF NOT EXISTS.
    texts = [...texts.map((text) => text + parts[0]), ...parts.slice(1).map((part) => texts[0] + part)];
  }
  return [...choices, ...texts];
}

/** Statements that together use each option and each choice. An indented line continues the one before it. */
export function statementsOf(grammar: string): string[] {
  const filled = PLACEHOLDERS.reduce((text, [pattern, value]) => text.replace(pattern, value), grammar);
  return filled
    .trim()
    .split(/\n+(?=\w)/)
    .flatMap((rule) => readings(rule.split(/([[\]{}|])/)))
    .map((statement) => statement.replace(/\s+/g, ' ').trim());
}
