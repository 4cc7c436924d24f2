// Damaged CSV and JSON. The kernel may decline a file, but what it takes must be what the general query makes of it.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DEFAULT_LIMITS } from '../../../lib/base/limits.ts';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { Engine } from '../../../lib/engine/engine.ts';
import { PLAIN_READING } from '../../../lib/formats/convert/reading.ts';
import { jsonEncoding, kernelEncoding } from '../../../lib/formats/kernel/column-types.ts';
import type { TextLayout } from '../../../lib/formats/kernel/task.ts';
import { runHere } from '../../../lib/formats/kernel/threads.ts';
import { type Case, caseOf } from '../../kernel/cases.ts';
import { compareCase } from '../../kernel/differential.ts';
import type { Random } from '../../simulation/random.ts';
import { mutateBytes, mutateValue } from '../mutate.ts';
import type { Target } from '../target.ts';

const COMPARED_SHARE = 0.05;

function caseWithColumns(random: Random): Case {
  const drawn = caseOf(random.below(2 ** 40), random.pick([0.08, 0.08, 0.5]));
  return drawn.fields.length > 0 ? drawn : caseWithColumns(random);
}

function layoutOf({ name, content }: Case): TextLayout {
  if (name.endsWith('.json')) return { framing: content.toString().startsWith('[') ? 'array' : 'lines' };
  return {
    framing: 'csv',
    separator: /id"?([;|\t])/.exec(content.toString())?.[1] ?? ',',
    hasHeaderRow: true,
  };
}

/** Asks the kernel alone, which is some hundred times cheaper than a comparison. */
async function isTaken({ fields }: Case, layout: TextLayout, path: string) {
  const encodingOf = layout.framing === 'csv' ? kernelEncoding : jsonEncoding;
  const columns = fields
    .filter(({ name }) => name !== 'absent')
    .map(({ name, type }) => ({ header: name, ...encodingOf(type, PLAIN_READING, undefined) }));
  const task = { layout, columns, paths: [path], from: { file: 0, offset: 0 }, bytes: 1e6, lineBytes: 1e6 };
  const chunk = await runHere(task, () => undefined);
  return chunk !== undefined && chunk.rows > 0;
}

export const target: Target = {
  inputsPerRound: 5000,
  async open(scratchFolder) {
    const engine = new Engine({
      runtime: systemRuntime,
      limits: DEFAULT_LIMITS,
      scratchFolder,
      tablesFolder: undefined,
    });
    const path = join(scratchFolder, 'input');
    return {
      next(random) {
        const sample = caseWithColumns(random);
        const content = random.chance(0.7)
          ? mutateBytes(random, sample.content)
          : Buffer.from(mutateValue(random, sample.content.toString()));
        const types = sample.fields.map(({ type }) => type);
        return {
          shown: JSON.stringify({ ...sample, fields: types, content: content.toString('latin1') }),
          async run() {
            writeFileSync(path, content);
            if (!(await isTaken(sample, layoutOf(sample), path))) return false;
            if (random.chance(COMPARED_SHARE))
              await engine.withSession(undefined, (session) =>
                compareCase(session, { ...sample, content }, false),
              );
            return true;
          },
        };
      },
      close: () => engine.close(),
    };
  },
};
