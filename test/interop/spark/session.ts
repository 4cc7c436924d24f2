import { type Peer, usePeer } from '../peer.ts';
import { type Extras, sparkEnvironment } from './environment.ts';

/** A short run gains nothing from the optimizing compiler, which would take one of the cores. */
export const JAVA_OPTIONS = '-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC -Xms1g';

/** The tables hold a few rows, so compiling and planning would be nearly all of the time. */
export const SETTINGS = {
  'spark.sql.codegen.wholeStage': 'false',
  'spark.sql.codegen.factoryMode': 'NO_CODEGEN',
  'spark.sql.adaptive.enabled': 'false',
  'spark.sql.ui.explainMode': 'simple',
  'spark.sql.shuffle.partitions': '1',
  'spark.default.parallelism': '1',
  'spark.databricks.delta.snapshotPartitions': '1',
};

/** One Spark session for a test file. A call runs a snippet within this folder's peer.py. */
export function useSpark(extras = (): Extras => ({})): Peer {
  return usePeer(import.meta.dirname, () => {
    const { classPath, javaOptions = [], settings } = extras();
    return sparkEnvironment({
      classPath,
      javaOptions: [JAVA_OPTIONS, ...javaOptions],
      settings: { ...SETTINGS, ...settings },
    });
  });
}
