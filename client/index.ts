export type { HttpFormat } from '../lib/formats/output/media-types.ts';
export { createClient, type LakeClient } from './client.ts';
export type { ClientConnection, ClientTransaction } from './connection.ts';
export { RequestError, type RequestErrorCode } from './errors.ts';
export type { AwsCredentials } from './signing.ts';
export type { RowSet, StatementRequestOptions } from './statements.ts';
export type { ClientTable, TableContent, TableWrite, TableWriteOptions } from './table.ts';
export type { ClientOptions } from './transport.ts';
