// What a target is, and the loop that feeds it.
import { QuickRandom } from '../kernel/spellings.ts';
import type { Random } from '../simulation/random.ts';

export interface Input {
  /** The input as a person can read it. */
  shown: string;
  /** True for a result, and false for a named error. Whatever it throws is a find. */
  run(): Promise<boolean>;
}

export interface Round {
  next(random: Random): Input;
  close(): Promise<void>;
}

export interface Target {
  /** Inputs may change the lake, so each round has a new one, and a replay starts where its round did. */
  inputsPerRound: number;
  open(scratchFolder: string): Promise<Round>;
}

/** Gives the inputs from number `first` up to `end`, which is excluded. A seed and a number fix each one. */
export async function* inputsOf(target: Target, folder: string, seed: number, first: number, end: number) {
  for (let number = first; number < end;) {
    const round = await target.open(folder);
    try {
      do yield { number, ...round.next(new QuickRandom(`${seed} ${number}`)) };
      while (++number < end && number % target.inputsPerRound !== 0);
    } finally {
      await round.close();
    }
  }
}
