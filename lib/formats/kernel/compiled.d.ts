// scripts/build-kernel.mjs writes compiled.js, from kernel/ and from worker.ts.
export const WASM_BASE64: string;
export const WORKER_SCRIPT: string;
