import { commitsOf } from './aws-usage.ts';
import { FLOOD_FILES, uploads } from './aws-work.ts';
import { median, type Row } from './harness.ts';
import { tally } from './proxy.ts';

const seconds = (ms: number) => (ms / 1000).toFixed(2);

export const AWS_FLOOD: Row = {
  name: 'aws-flood',
  work: '2,000 files of 100 rows, uploaded 32 at a time for one table of the deployed stack, run once',
  async run() {
    const { lone, flood, uploadedMs } = await uploads();
    const commits = commitsOf(flood);
    const toS3 = flood.requests.filter(({ kind }) => kind.startsWith('S3'));
    const loneMs = median(lone.map((usage) => commitsOf(usage)[0]!.endMs! - usage.startMs));
    return {
      table: [
        ['', 'seconds'],
        ['a lone upload to its commit, warm, median', seconds(loneMs)],
        ['the flood, to its last upload', seconds(uploadedMs - flood.startMs)],
        ['the flood, to its last commit', seconds(commits.at(-1)!.endMs! - flood.startMs)],
      ],
      details: tally(flood.requests),
      targets: [
        { what: 'commits', value: commits.length, atMost: 40 },
        { what: 'S3 requests of the functions per file', value: toS3.length / FLOOD_FILES, atMost: 5 },
      ],
    };
  },
};
