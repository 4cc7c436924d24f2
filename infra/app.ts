import { App } from 'aws-cdk-lib';
import { addLakeStack } from './stack.ts';

addLakeStack(new App());
