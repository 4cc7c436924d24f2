// The fenced blocks of the manual, taken from its pages.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CHECKOUT } from '../../support/cli.ts';

export interface Block {
  page: string;
  /** Such as `docs/sql.md:11`. */
  place: string;
  language: string;
  text: string;
}

export const PAGES = [
  'README.md',
  ...readdirSync(join(CHECKOUT, 'docs'), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

export function blocksIn(page: string, markdown: string): Block[] {
  const fences = /^( *)(`{3,}|~{3,})(\w*)[^\n]*\n(.*?)^ *\2$/gms;
  return [...markdown.matchAll(fences)].map(({ 1: indent, 3: language, 4: text, index }) => ({
    page,
    place: `${page}:${markdown.slice(0, index).split('\n').length}`,
    language: language!,
    text: text!.replaceAll(new RegExp(`^${indent}`, 'gm'), ''),
  }));
}

export const blocksOf = (page: string) => blocksIn(page, readFileSync(join(CHECKOUT, page), 'utf8'));

export const isShell = ({ language }: Block) => ['sh', 'bash', 'console'].includes(language);

/** A `console` block has commands after a `$`, each with its indented further lines and then its output. */
export function stepsOf({ language, text }: Block): { command: string; output?: string }[] {
  if (language !== 'console') return [{ command: text }];
  return text
    .split(/^\$ /m)
    .slice(1)
    .map((step) => {
      const command = /^.*\n(?: .*\n)*/.exec(step)![0];
      return { command, output: step.slice(command.length) };
    });
}
