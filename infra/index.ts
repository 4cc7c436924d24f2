export { Lakehouse } from './lakehouse.ts';
export type { LandingProps } from './added-landing.ts';
export type { KafkaSource } from './functions/stream-source.ts';
export type { StreamProps } from './functions/stream.ts';
export type { AdoptProps, DefinitionsProps, LakehouseProps } from './props.ts';
