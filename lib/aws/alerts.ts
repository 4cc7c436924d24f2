// An alarm cannot say which file or feed it is about, so digests on a topic of their own do. SNS suspends an email
// subscription that gets over ten messages a second, so all of a lake's functions share one digest a minute.
import { PublishCommand, type SNSClient } from '@aws-sdk/client-sns';
import type { Runtime } from '../base/runtime.ts';
import type { LateFeed } from '../ingest/landing/late-feed.ts';
import type { FileReceipt } from '../ingest/load/receipt-view.ts';
import { StoredDocument } from '../storage/document.ts';
import type { ObjectStore } from '../storage/object-store.ts';

const PAUSE_MS = 60_000;
/** SNS takes 256 KiB, and a character may take four bytes. */
const MAX_LISTED = 40;
const MAX_ENTRY_LENGTH = 1500;
const REMEDY =
  'Nothing of a rejected file was loaded. Send a mended one under the same name, or change the setting and run ' +
  'silt retry. silt loads --status rejected has every reason.';

type Rejection = Pick<FileReceipt, 'file' | 'code'> & { error?: string | null };

/** The rejections since the last digest. Their reasons can quote a value, and so are not stored. */
interface Backlog {
  /** Tells apart two writers that would otherwise store the same bytes. */
  writeId: string;
  sentMs: number;
  count: number;
  first: Rejection[];
}

export class Alerts {
  readonly #client: SNSClient;
  readonly #topicArn: string;
  readonly #runtime: Runtime;
  readonly #backlog: StoredDocument<Backlog>;

  constructor(client: SNSClient, topicArn: string, tables: ObjectStore, runtime: Runtime) {
    this.#client = client;
    this.#topicArn = topicArn;
    this.#runtime = runtime;
    this.#backlog = new StoredDocument(tables, '.silt/digest', 'Delete it.');
  }

  /** Sends these with all that have waited, or keeps them for a later call if the last digest is too recent. */
  async rejections(fresh: readonly Rejection[]): Promise<void> {
    const runtime = this.#runtime;
    let due: Pick<Backlog, 'count' | 'first'> | undefined;
    await this.#backlog.update({ runtime }, (backlog) => {
      const [writeId, sentMs] = [runtime.uuid(), backlog?.sentMs ?? 0];
      const count = (backlog?.count ?? 0) + fresh.length;
      const first = [...(backlog?.first ?? []), ...fresh].slice(0, MAX_LISTED);
      due = count > 0 && runtime.now() - sentMs >= PAUSE_MS ? { count, first } : undefined;
      if (due) return { writeId, sentMs: runtime.now(), count: 0, first: [] };
      if (fresh.length === 0) return undefined;
      return { writeId, sentMs, count, first: first.map(({ file, code }) => ({ file, code })) };
    });
    if (!due) return;
    const { count, first } = due;
    const subject = `Siltlake rejected ${count === 1 ? first[0]?.file : `${count} files`}`;
    const entries = first.map(({ file, code, error }) => `${file}\n${error ?? code}`);
    await this.#send(subject, entries, count, REMEDY);
  }

  async lateFeeds(feeds: readonly Pick<LateFeed, 'table' | 'message'>[]): Promise<void> {
    if (feeds.length === 0) return;
    const subject = `Siltlake: ${feeds.length === 1 ? `${feeds[0]?.table} is` : `${feeds.length} feeds are`} late`;
    const entries = feeds.slice(0, MAX_LISTED).map(({ message }) => message);
    await this.#send(subject, entries, feeds.length, 'silt status lists every late feed.');
  }

  async #send(subject: string, entries: string[], count: number, ending: string): Promise<void> {
    const paragraphs = [
      ...entries.map((entry) => Array.from(entry).slice(0, MAX_ENTRY_LENGTH).join('')),
      ...(count > entries.length ? [`There are ${count - entries.length} more.`] : []),
      ending,
    ];
    // SNS takes a subject of under 100 characters on one line.
    const Subject = subject.replace(/[^ -~]/g, '?').slice(0, 99);
    await this.#client.send(
      new PublishCommand({ TopicArn: this.#topicArn, Subject, Message: paragraphs.join('\n\n') }),
    );
  }
}
