// A target with a fault of each kind, which shows that `supervise.ts` notices them.
import type { Target } from './target.ts';

const kept: Buffer[] = [];
const INPUTS: Record<string, () => Promise<boolean>> = {
  error: () => Promise.reject(new TypeError('unnamed')),
  crash: () => process.exit(7),
  async loop() {
    for (;;);
  },
  deadlock: () => new Promise(() => undefined),
  memory: () => new Promise(() => kept.push(Buffer.alloc(300 * 2 ** 20, 1))),
};

const shown = process.env.SILT_PLANTED!;

export const target: Target = {
  inputsPerRound: 10,
  open: async () => ({ next: () => ({ shown, run: INPUTS[shown]! }), close: async () => undefined }),
};
