import { SiltError } from '../../base/errors.ts';

/** A transient fault in a script that has already committed something, and so must not simply be sent again. */
export class PartlyCommitted extends SiltError {}
