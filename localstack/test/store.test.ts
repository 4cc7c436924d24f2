import { randomUUID } from 'node:crypto';
import { prefixed } from '../../lib/storage/prefixed.ts';
import { S3Store } from '../../lib/storage/s3/s3-store.ts';
import { storeContract } from '../../test/storage/contract.ts';
import { lake, s3 } from './lake.ts';

storeContract('S3', () => prefixed(new S3Store(s3, lake.lakeBucket), `contract/${randomUUID()}/`));
