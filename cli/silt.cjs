#!/usr/bin/env node
// Each running query holds a pool thread. Loading an ES module fixes the pool's size, so it is set here.
process.env.UV_THREADPOOL_SIZE ??= '24';
void import('./cli.js');
