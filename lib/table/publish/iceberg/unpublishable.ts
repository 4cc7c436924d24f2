/** Says why Iceberg's readers would get a version wrong. Its message ends a sentence about the table. */
export class Unpublishable extends Error {
  /** The log's path of the data file at fault, if one is. */
  readonly path: string | undefined;

  constructor(reason: string, path?: string) {
    super(reason);
    this.path = path;
  }
}
