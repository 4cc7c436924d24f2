// Loaded into each server of the soak. On SIGUSR2 it collects garbage, and prints what memory is still in use.
const { isMainThread } = require('node:worker_threads');

if (isMainThread) {
  const bindings = require('@duckdb/node-bindings');
  const { DuckDBInstance } = require('@duckdb/node-api');
  const instances = [];
  const open = async (...args) => {
    const database = await bindings.open(...args);
    instances.push(new DuckDBInstance(database));
    return database;
  };
  // The addon's own members cannot be replaced, so the server gets a copy.
  const members = Object.getOwnPropertyNames(bindings).map((name) => [name, bindings[name]]);
  require.cache[require.resolve('@duckdb/node-bindings')].exports = { ...Object.fromEntries(members), open };

  const bytesHeldBy = async (instance) => {
    const connection = await instance.connect();
    const reader = await connection.runAndReadAll('SELECT sum(memory_usage_bytes) FROM duckdb_memory()');
    connection.closeSync();
    return Number(reader.getRows()[0][0]);
  };

  const report = async () => {
    globalThis.gc();
    const { heapUsed, external } = process.memoryUsage();
    let duckdb = instances.length > 0 ? 0 : undefined;
    for (const instance of instances) duckdb += await bytesHeldBy(instance);
    console.log(`memory ${JSON.stringify({ heapUsed, external, duckdb })}`);
  };
  process.on('SIGUSR2', () => void report());
}
