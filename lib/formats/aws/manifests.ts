// Reads what an export's manifests say: which data files it has, and for DynamoDB which table and moment it shows.
import { z } from 'zod';
import { badFile } from '../source.ts';

const COST_MANIFEST = z.union([
  z.object({ reportKeys: z.array(z.string()) }).transform(({ reportKeys }) => reportKeys),
  z.object({ dataFiles: z.array(z.string()) }).transform(({ dataFiles }) => dataFiles),
]);
const DATA_FILE = z.object({ dataFileS3Key: z.string() });
const SUMMARY = z.object({
  tableArn: z.string().optional(),
  exportTime: z.string().optional(),
  exportType: z.string().optional(),
  outputFormat: z.string().optional(),
});

function parsed<T>(schema: z.ZodType<T>, json: string): T | undefined {
  try {
    return schema.safeParse(JSON.parse(json)).data;
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

function damaged(name: string): never {
  throw badFile(`${name} is cut off, or is not as AWS writes it. Copy it from the export again.`);
}

export function isCostManifest(json: string): boolean {
  return /"(assemblyId|exportArn|billingPeriod)"/.test(json) && parsed(COST_MANIFEST, json) !== undefined;
}

/** The keys or URLs of the current version's data files. */
export function costReportKeys(json: string): string[] {
  return parsed(COST_MANIFEST, json) ?? damaged('The manifest');
}

export function dynamoDbSummary(json: string): z.infer<typeof SUMMARY> {
  return parsed(SUMMARY, json) ?? damaged('The manifest');
}

/** From manifest-files.json, which has a line for each data file. */
export function dynamoDbKeys(jsonLines: string): string[] {
  return jsonLines
    .split('\n')
    .filter((line) => line.trim() !== '')
    .map((line) => parsed(DATA_FILE, line)?.dataFileS3Key ?? damaged('manifest-files.json'));
}
