// What is tried on a deployed lake, and in what order.
import { Transport } from '../../../client/transport.ts';
import { stackLocation } from '../../../lib/storage/s3/aws-stack.ts';
import { deployedApi } from '../../server/deployed-console.ts';
import { commitCheck, jobCheck, storageCheck } from '../lake-checks.ts';
import type { Plan } from '../plan.ts';
import type { Redactor } from '../report.ts';
import { Trial } from '../trial.ts';
import { accountChecks } from './account-checks.ts';
import { apiCheck, athenaChecks, readChecks, readLog, writeChecks } from './service-checks.ts';
import { Traces } from './traces.ts';

export async function stackPlan(stack: string, redactor: Redactor): Promise<Plan> {
  const location = await stackLocation(stack);
  redactor.hide(location.lakeBucket, 'lake bucket');
  redactor.hide(location.landingBucket, 'landing bucket');
  redactor.hide(location.lockTable, 'lock table');
  redactor.hide(new URL(location.apiUrl).host, 'API');
  const { apiUrl: url, ...aws } = (await deployedApi(stack)).deployed;
  const trial = await Trial.open(`aws:${stack}`);
  // A second attempt would hide a fault that users will meet.
  const api = new Transport({ url, aws, maxAttempts: 1 });
  const traces = new Traces(location, trial);
  return {
    trial,
    traces,
    found: `The lake is a stack in ${aws.region}.`,
    checks: [
      ...accountChecks(stack),
      apiCheck(api),
      traces.permissionCheck(),
      storageCheck(trial),
      commitCheck(trial),
      ...writeChecks(trial, api),
      ...readChecks(trial, api),
      jobCheck(trial, `Open the state machine's newest execution in Step Functions. ${readLog('maintain')}`),
      ...athenaChecks(trial, api, traces),
    ],
  };
}
