// What starts Delta on Spark on loopback, for the tests and the benchmark.
import { delimiter, join } from 'node:path';
import { installed, jarOf } from './jars.ts';

export const DELTA_VERSION = '4.4.1';

const DELTA_JARS = ['delta-spark_4.2_2.13', 'delta-storage', 'delta-kernel-api'].map(
  (artifact) => `io.delta:${artifact}:${DELTA_VERSION}`,
);

const SETTINGS = {
  'spark.master': 'local[2]',
  'spark.driver.host': '127.0.0.1',
  'spark.driver.bindAddress': '127.0.0.1',
  'spark.driver.memory': '2g',
  'spark.ui.enabled': 'false',
  'spark.ui.showConsoleProgress': 'false',
  'spark.local.dir': '.',
  'spark.sql.extensions': 'io.delta.sql.DeltaSparkSessionExtension',
  'spark.sql.catalog.spark_catalog': 'org.apache.spark.sql.delta.catalog.DeltaCatalog',
  'spark.sql.session.timeZone': 'UTC',
};

export interface Extras {
  /** The jars of the table format. By default they are Delta's. */
  jars?: string[];
  classPath?: string[];
  javaOptions?: string[];
  settings?: Record<string, string>;
}

export function sparkEnvironment({
  jars = DELTA_JARS,
  classPath = [],
  javaOptions = [],
  settings,
}: Extras): NodeJS.ProcessEnv {
  const { JAVA_HOME } = process.env;
  installed(JAVA_HOME ? join(JAVA_HOME, 'bin/java') : 'java', 'Java 17 or later');
  const logging = `-Dlog4j2.configurationFile="${join(import.meta.dirname, 'log4j2.properties')}"`;
  return {
    SPARK_SETTINGS: JSON.stringify({
      ...SETTINGS,
      'spark.driver.extraClassPath': [...jars.map(jarOf), ...classPath].join(delimiter),
      'spark.driver.extraJavaOptions': [logging, ...javaOptions].join(' '),
      ...settings,
    }),
    SPARK_HOME: undefined,
    SPARK_CONF_DIR: undefined,
    SPARK_LOCAL_IP: '127.0.0.1',
    AWS_EC2_METADATA_DISABLED: 'true',
    // PySpark gives a timestamp in the local zone, and Java spells a file name in the locale's encoding.
    TZ: 'UTC',
    LC_ALL: 'C.UTF-8',
  };
}
