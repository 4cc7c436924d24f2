// The only test file in this folder, so that one Spark session serves them all.
import { describe, test } from 'vitest';
import { usePeer } from '../peer.ts';
import { changeFeedTests } from './change-feed.ts';
import { transactionTests } from './transactions.ts';
import { copiedFileTests } from './copied-files.ts';
import { kernelFileTests } from './kernel-files.ts';
import { definitionTests } from './definitions.ts';
import { elsewhereTests } from './elsewhere.ts';
import { importTests } from './imports.ts';
import { feedTests } from './feeds.ts';
import { functionTests } from './functions.ts';
import { manifestTests } from './manifests.ts';
import { maintenanceTests } from './maintenance.ts';
import { ourTableTests } from './our-tables.ts';
import { pipelineTests } from './pipelines.ts';
import { READER_FEATURES } from './reader-features.ts';
import { roundTrip } from './round-trip.ts';
import { rowChangeTests } from './row-changes.ts';
import { useSpark } from './session.ts';
import { splitFileTests } from './split-files.ts';
import { streamTests } from './streams.ts';
import { TYPE_FEATURES } from './type-features.ts';
import { WRITER_FEATURES } from './writer-features.ts';

const engines = { spark: useSpark(), deltaRs: usePeer() };

describe('Spark and we take turns to write, and agree on a table with', () => {
  for (const feature of [...TYPE_FEATURES, ...READER_FEATURES, ...WRITER_FEATURES])
    test(feature.name, () => roundTrip(engines, feature));
});

describe('Spark reads a table that we made', () => ourTableTests(engines));

describe('Spark reads the change feed that we do,', () => changeFeedTests(engines));

describe("Spark reads a transaction's commit,", () => transactionTests(engines));

describe("Spark's symlink manifests equal ours", () => manifestTests(engines));

describe('Spark reads and goes on writing our table', () => definitionTests(engines));

describe('a table that Spark made outside the lake', () => elsewhereTests(engines));

describe('one script of row changes gives Spark and us the same table and feed,', () =>
  rowChangeTests(engines));

describe('Spark reads an imported table,', () => importTests(engines));

describe('Spark reads a feed', () => feedTests(engines));

describe('Spark reads a table after our', () => maintenanceTests(engines));

describe("a query with Spark's functions", () => functionTests(engines));

describe('a derived table', () => pipelineTests(engines));

describe('Spark reads a table', () => {
  splitFileTests(engines);
  copiedFileTests(engines);
  kernelFileTests(engines);
});

describe('a table that a stream feeds', () => streamTests(engines));
