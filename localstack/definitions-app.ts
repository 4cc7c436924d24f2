// A user's own app: a lake whose tables are defined by a folder of SQL.
import { App, Stack } from 'aws-cdk-lib';
import { Lakehouse } from '../infra/index.ts';

const app = new App();
const folder = app.node.getContext('folder') as string;
new Lakehouse(new Stack(app, 'Defined'), 'Silt', { definitions: { folder, variables: { env: 'prod' } } });
