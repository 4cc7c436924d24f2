export { Lakehouse } from './lakehouse.ts';
export type { LakehouseProps } from './props.ts';
