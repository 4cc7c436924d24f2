// Reads what an export's manifests say: which data files it has, and for DynamoDB which table and moment it shows.
import { badFile } from '../source.ts';
import { isJsonObject } from './events.ts';

function parsed(json: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(json);
    return isJsonObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

function textIn(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

function damaged(name: string): never {
  throw badFile(`${name} is cut off, or is not as AWS writes it. Copy it from the export again.`);
}

export function isCostManifest(json: string): boolean {
  const { reportKeys, dataFiles, exportArn } = parsed(json) ?? {};
  return Array.isArray(reportKeys) || (Array.isArray(dataFiles) && exportArn !== undefined);
}

/** The keys of the current version's data files in a legacy report, or their URLs in a data export. */
export function costReportKeys(json: string): string[] {
  const { reportKeys, dataFiles } = parsed(json) ?? {};
  const keys = reportKeys ?? dataFiles;
  return (Array.isArray(keys) ? keys : [undefined]).map((key) => textIn(key) ?? damaged('The manifest'));
}

type Summary = Partial<Record<'tableArn' | 'exportTime' | 'exportType' | 'outputFormat', string>>;

export function dynamoDbSummary(json: string): Summary {
  const members = Object.entries(parsed(json) ?? damaged('The manifest'));
  return Object.fromEntries(members.map(([key, value]) => [key, textIn(value)]));
}

/** From manifest-files.json, which has a line for each data file. */
export function dynamoDbKeys(jsonLines: string): string[] {
  return jsonLines
    .split('\n')
    .filter((line) => line.trim() !== '')
    .map((line) => textIn(parsed(line)?.dataFileS3Key) ?? damaged('manifest-files.json'));
}
