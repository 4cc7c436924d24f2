// Whatever the manual points at exists, and so does each page of it that the code points at.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { CHECKOUT } from '../support/cli.ts';

const SOURCE_FOLDERS = [
  'cli',
  'client',
  'console',
  'functions',
  'infra',
  'lib',
  'localstack',
  'scripts',
  'test',
];
/** Pages name a file from the top of the repository, or from one of these. */
const PATH_ROOTS = ['.', 'lib', 'test'];

const read = (path: string) => readFileSync(join(CHECKOUT, path), 'utf8');
const exists = (path: string) => existsSync(join(CHECKOUT, path));
const filesUnder = (folder: string, pattern: RegExp) =>
  readdirSync(join(CHECKOUT, folder), { recursive: true, encoding: 'utf8' })
    .filter((name) => pattern.test(name))
    .map((name) => join(folder, name));

const PAGES = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...filesUnder('docs', /\.md$/)];

const proseOf = (page: string) => read(page).replace(/^```.*?^```/gms, '');
const matchesOf = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map((match) => match[1]!);

/** The anchors that GitHub gives a page's headings. */
const anchorsOf = (page: string) =>
  matchesOf(proseOf(page), /^#+ (.*)$/gm).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  );

/** A page's relative links, as paths from the top of the repository. */
const linksOf = (page: string) =>
  matchesOf(proseOf(page), /\]\((?!https?:)([^)]+)\)/g).map((link) =>
    link.startsWith('#') ? page + link : join(dirname(page), link),
  );

function isBroken(link: string) {
  const [path, anchor] = link.split('#');
  return !exists(path!) || (anchor !== undefined && !anchorsOf(path!).includes(anchor));
}

test.each(PAGES)('each link of %s leads to a file and a heading that exist', (page) => {
  expect(linksOf(page).filter(isBroken)).toEqual([]);
  expect(anchorsOf(page).filter((anchor, index, all) => all.indexOf(anchor) !== index)).toEqual([]);
});

test.each(PAGES)('each source file and folder that %s names exists', (page) => {
  const tops = [...SOURCE_FOLDERS, 'examples', ...readdirSync(join(CHECKOUT, 'lib'))];
  const paths = matchesOf(proseOf(page), /`([\w.-]+\/[\w./-]*)`/g).filter(
    (path) => /\.(tsx?|mjs|py)$/.test(path) || tops.includes(path.split('/')[0]!),
  );
  expect(paths.filter((path) => !PATH_ROOTS.some((root) => exists(join(root, path))))).toEqual([]);
});

test('the README links to every page of the manual', () => {
  const linked = linksOf('README.md').map((link) => link.split('#')[0]);
  expect(PAGES.filter((page) => page !== 'README.md' && !linked.includes(page))).toEqual([]);
});

test('each page that a comment or a message names exists', () => {
  const sources = SOURCE_FOLDERS.flatMap((folder) => filesUnder(folder, /\.(tsx?|mjs|yaml)$/));
  const named = sources.flatMap((path) => matchesOf(read(path), /\b(docs\/[\w-]+\.md(?:#[\w-]+)?)/g));
  expect(named).toContain('docs/protocol.md');
  expect(named.filter(isBroken)).toEqual([]);
});
