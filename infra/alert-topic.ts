import { Stack } from 'aws-cdk-lib';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { EmailSubscription } from 'aws-cdk-lib/aws-sns-subscriptions';
import type { Construct } from 'constructs';
import type { Settings } from './props.ts';

/** A topic that `alarmEmail` is subscribed to. */
export class MailTopic extends Topic {
  constructor(scope: Construct, id: string, { alarmEmail, encryptionKey }: Settings) {
    super(scope, id, { displayName: 'Siltlake', enforceSSL: true, masterKey: encryptionKey });
    if (alarmEmail) this.addSubscription(new EmailSubscription(alarmEmail));
  }
}

/** Gets the alarms and nothing else, so that no flood of other mail can have SNS suspend them. */
export class AlertTopic extends MailTopic {
  constructor(scope: Construct, id: string, settings: Settings) {
    super(scope, id, settings);
    const letAlarms = (actions: string[], resource: string): PolicyStatement =>
      new PolicyStatement({
        principals: [new ServicePrincipal('cloudwatch.amazonaws.com')],
        actions,
        resources: [resource],
        conditions: { StringEquals: { 'aws:SourceAccount': Stack.of(this).account } },
      });
    // The policy that demands TLS replaces the default one, by which alarms could publish.
    this.addToResourcePolicy(letAlarms(['sns:Publish'], this.topicArn));
    settings.encryptionKey?.addToResourcePolicy(letAlarms(['kms:Decrypt', 'kms:GenerateDataKey*'], '*'));
  }
}
