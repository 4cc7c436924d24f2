import { UploadIcon } from '@primer/octicons-react';
import type { ReactNode } from 'react';
import { useRights } from '../api/caller.ts';
import { AddFiles } from '../files/drop-target.tsx';
import { Receipts } from '../files/receipts.tsx';
import { UploadCard } from '../files/upload-card.tsx';
import { clearUploads, useUploads } from '../files/uploads.ts';
import { PageHeader } from '../parts/basics.tsx';

export function FilesPage(): ReactNode {
  const uploads = useUploads();
  const may = useRights();
  return (
    <>
      <PageHeader title="Files" about="A file goes in whole and once, or not at all. Each gets a receipt." />
      {may('MODIFY') && (
        <div className="drop-zone">
          <span className="emblem">
            <UploadIcon size={20} />
          </span>
          <div>
            <strong>Drag files onto any page</strong>
            <p className="muted">
              CSV, TSV, JSON, XML, Excel, Parquet, Avro or Arrow; also as zip, gzip or zstd
            </p>
          </div>
          <AddFiles isPrimary />
        </div>
      )}
      {uploads.length > 0 && (
        <section className="stack" aria-label="Your uploads" aria-live="polite">
          <header className="row">
            <h2>Your uploads</h2>
            <button className="quiet end" onClick={clearUploads}>
              Clear
            </button>
          </header>
          {uploads.map((upload) => (
            <UploadCard key={upload.id} upload={upload} />
          ))}
        </section>
      )}
      <h2>Receipts</h2>
      <Receipts />
    </>
  );
}
