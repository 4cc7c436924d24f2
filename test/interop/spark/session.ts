import { delimiter, join } from 'node:path';
import { type Peer, usePeer } from '../peer.ts';
import { installed, jarOf } from './jars.ts';

export const DELTA_VERSION = '4.4.1';

const DELTA_JARS = ['delta-spark_4.2_2.13', 'delta-storage', 'delta-kernel-api'].map(
  (artifact) => `io.delta:${artifact}:${DELTA_VERSION}`,
);

const JAVA_OPTIONS = [
  // A short run gains nothing from the optimizing compiler, which would take one of the cores.
  '-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC -Xms1g',
  `-Dlog4j2.configurationFile="${join(import.meta.dirname, 'log4j2.properties')}"`,
];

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
  // The tables hold a few rows, so compiling and planning would be nearly all of the time.
  'spark.sql.codegen.wholeStage': 'false',
  'spark.sql.codegen.factoryMode': 'NO_CODEGEN',
  'spark.sql.adaptive.enabled': 'false',
  'spark.sql.ui.explainMode': 'simple',
  'spark.sql.shuffle.partitions': '1',
  'spark.default.parallelism': '1',
  'spark.databricks.delta.snapshotPartitions': '1',
};

interface Extras {
  classPath?: string[];
  javaOptions?: string[];
  settings?: Record<string, string>;
}

/** One Spark session for a test file. A call runs a snippet within this folder's peer.py. */
export function useSpark(extras = (): Extras => ({})): Peer {
  return usePeer(import.meta.dirname, () => {
    const { JAVA_HOME } = process.env;
    installed(JAVA_HOME ? join(JAVA_HOME, 'bin/java') : 'java', 'Java 17 or later');
    const { classPath = [], javaOptions = [], settings } = extras();
    return {
      SPARK_SETTINGS: JSON.stringify({
        ...SETTINGS,
        'spark.driver.extraClassPath': [...DELTA_JARS.map(jarOf), ...classPath].join(delimiter),
        'spark.driver.extraJavaOptions': [...JAVA_OPTIONS, ...javaOptions].join(' '),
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
  });
}
