// Writes messages for people to the terminal.

/**
 * Makes control characters harmless. A file's name or a cell could otherwise move the cursor or retitle the
 * window.
 */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (character) =>
    JSON.stringify(character)
      .slice(1, -1)
      .replace(/\p{Cc}/u, '\ufffd'),
  );
}

/** Messages go to stderr, so that stdout holds results alone. */
export function say(message: string): void {
  process.stderr.write(`${message.split('\n').map(printable).join('\n')}\n`);
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}
