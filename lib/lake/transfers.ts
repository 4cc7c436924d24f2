// Moves uploads and results that are too large for one request or response.
import { writeFile } from 'node:fs/promises';
import { present } from '../base/collections.ts';
import { shown, SiltError } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { shortName } from '../catalog/names.ts';
import type { ResultFile } from '../formats/output/result-file.ts';
import { assertFileName, isIgnored, tableForFolder } from '../ingest/landing/landing-path.ts';
import { sendable } from '../ingest/landing/markers.ts';
import { readRouter } from '../ingest/routing/routes.ts';
import { Links } from '../sharing/links.ts';
import type { UrlSigner } from '../storage/lake-storage.ts';
import type { LakeFiles } from './lake-files.ts';
import { type FileContent, spool } from './table/rows-body.ts';
import { assertMayLand, noteUploader } from './rights/landing.ts';

/** A signed URL dies with the credentials that signed it, so a longer life could not be promised. */
const URL_LIFETIME_SECONDS = 900;

export interface UploadTarget {
  name: string;
  /** This is its path under landing/, as its receipt will have it. */
  file: string;
  /** A local lake has no such URL. */
  url?: string;
  expiresAt?: string;
}

export class Transfers {
  readonly links: Links;
  readonly #resolver: Resolver;
  readonly #files: LakeFiles;
  readonly #signer: UrlSigner | undefined;

  /** `files` are the owner's, since a file that was let into landing is the lake's to load. */
  constructor(resolver: Resolver, files: LakeFiles, links?: Links) {
    this.#resolver = resolver;
    this.#files = files;
    this.#signer = resolver.storage.signer;
    this.links = links ?? new Links(this.#signer, resolver.services.runtime);
  }

  /** A request may spend this long on copies. Only a gateway gives up on it. */
  get patienceMs(): number | undefined {
    return this.#signer && this.#resolver.services.limits.requestTimeMs;
  }

  get signsUrls(): boolean {
    return this.#signer !== undefined;
  }

  /** With no name, a repeated key gives the same one, so that a second upload is a duplicate. */
  async upload(
    table: string,
    given: string | undefined,
    idempotencyKey: string | undefined,
  ): Promise<UploadTarget> {
    const { runtime } = this.#resolver.services;
    const name =
      given ??
      `upload-${idempotencyKey === undefined ? runtime.uuid() : sha256(this.#resolver.ownKey(idempotencyKey)).slice(0, 32)}`;
    const file = await this.#landingKey(table, name);
    if (!this.#signer) return { name, file };
    const untilMs = runtime.now() + URL_LIFETIME_SECONDS * 1000;
    await noteUploader(this.#resolver, file, { untilMs });
    const expiresAt = new Date(untilMs).toISOString();
    return { name, file, url: await this.#signer.uploadUrl(file, URL_LIFETIME_SECONDS), expiresAt };
  }

  /** Names the table that this path under landing/ goes to, if it names one that the caller may load. */
  async destinationOf(file: string): Promise<string | null> {
    const table = (await readRouter(this.#resolver)).destinationOf(file);
    return table !== '' && (await this.#resolver.may(table, 'append')) ? table : null;
  }

  /** Puts a file in landing, where it appears whole. The landing rules say what becomes of it. */
  async receive(table: string, name: string, content: FileContent['content']): Promise<string> {
    const file = await this.#landingKey(table, name);
    const { engine, limits } = this.#resolver.services;
    // What this process could not load whole, the lake splits.
    const landingLimits = { ...limits, wholeFileBytes: limits.fileBytes };
    return engine.scratch.withPath(async (path) => {
      const { sha256: received } = await spool({ content }, path, landingLimits);
      await noteUploader(this.#resolver, file, { sha256: received });
      await this.#files.receive(file, path, received);
      return file;
    });
  }

  resultUrl(result: ResultFile, name: string, contentType: string): Promise<string> {
    const signer = present(this.#signer);
    const key = `${this.#resolver.services.runtime.uuid()}/${name}`;
    return this.#resolver.services.engine.scratch.withPath(async (path) => {
      await writeFile(path, result.read());
      await signer.results.createFrom(key, path);
      return signer.resultUrl(key, contentType, URL_LIFETIME_SECONDS);
    });
  }

  async #landingKey(table: string, name: string): Promise<string> {
    assertFileName(name);
    const file = `${shortName(tableForFolder(table))}/${name}`;
    const router = await readRouter(this.#resolver);
    await assertMayLand(this.#resolver, router, [file]);
    if ((isIgnored(file) && !isIgnored(name)) || (await sendable(this.#resolver, router)(file))) return file;
    throw new SiltError(
      'invalid_name',
      `A file named ${shown(name)} would be ignored as hidden, unfinished, a checksum or manifest, or by the table's silt.ingest.ignore. Give another name.`,
    );
  }
}
