// Makes programs of the TypeScript blocks. They import `siltlake` as a user's do, and so get the built package.
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from 'esbuild';
import { onTestFinished } from 'vitest';
import { CHECKOUT, launch, outputOf } from '../../support/cli.ts';
import { writeFiles } from '../../support/lake.ts';
import type { Block } from './blocks.ts';

/** What a block takes for granted: its imports and variables, and whatever must follow it. */
export interface Scope {
  imports: string;
  around(body: string): string;
}

export const libraryScope = (variables = ''): Scope => ({
  imports: "import * as siltlake from 'siltlake';",
  around: (body) =>
    `const lake = await siltlake.openLake('./lake');\n${variables}\n${body}\nawait lake.close();`,
});

/** The block runs in a stack's constructor, and the stack is then synthesized, with no layer fetched. */
export const cdkScope = (variables: string): Scope => ({
  imports: `import * as cdk from 'aws-cdk-lib';
    import * as silt from 'siltlake/cdk';
    import * as s3 from 'aws-cdk-lib/aws-s3';
    import * as iam from 'aws-cdk-lib/aws-iam';`,
  around: (body) => `class Example extends cdk.Stack {
      constructor(app: cdk.App) {
        super(app, 'Example', { env: { account: '111122223333', region: 'eu-west-1' } });
        const stack = this;
        const role = (id: string) => new iam.Role(stack, id, { assumedBy: new iam.AccountRootPrincipal() });
        ${variables}
        ${body}
      }
    }
    const context = { 'aws:cdk:bundling-stacks': [], 'aws:cdk:disable-asset-staging': true };
    const app = new cdk.App({ context, analyticsReporting: false });
    new Example(app);
    app.synth();`,
});

function programOf({ text }: Block, scope: Scope) {
  const imports = /^import [^;]*;\n/gm;
  return [
    scope.imports,
    ...(text.match(imports) ?? []),
    scope.around(`{\n${text.replace(imports, '')}}`),
  ].join('\n');
}

/** Within the checkout, the name `siltlake` resolves through the `exports` of package.json. */
function folderInCheckout() {
  mkdirSync(join(CHECKOUT, '.cache'), { recursive: true });
  const folder = mkdtempSync(join(CHECKOUT, '.cache/examples-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

const nameOf = ({ place }: Block) => place.replace(/\W/g, '-');

/** Gives the path of a module that runs the block. */
export function compile(block: Block, scope: Scope) {
  const { code } = transformSync(programOf(block, scope), { loader: 'ts' });
  return writeFiles(folderInCheckout(), { [`${nameOf(block)}.mjs`]: code })[0]!;
}

export async function checkTypes(examples: { block: Block; scope: Scope }[]) {
  const folder = folderInCheckout();
  writeFiles(folder, {
    ...Object.fromEntries(
      examples.map(({ block, scope }) => [`${nameOf(block)}.mts`, programOf(block, scope)]),
    ),
    'tsconfig.json': JSON.stringify({ extends: '../../tsconfig.json', include: ['.'] }),
  });
  await outputOf(launch(process.execPath, [join(CHECKOUT, 'node_modules/typescript/bin/tsc'), '-p', folder]));
}
