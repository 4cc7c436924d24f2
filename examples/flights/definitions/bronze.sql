-- The files as they were dropped. Only the columns that silver reads are listed; files may bring others.

CREATE TABLE bronze.flights (
  date TIMESTAMP, delay BIGINT, distance BIGINT, origin STRING, destination STRING,
  _source_file STRING, _ingested_at TIMESTAMP
) TBLPROPERTIES ('silt.infersColumns' = 'true');

CREATE TABLE bronze.airports (iata STRING, city STRING, _source_file STRING, _ingested_at TIMESTAMP)
TBLPROPERTIES ('silt.infersColumns' = 'true');

CREATE TEST one_row_each ON bronze.airports AS
SELECT iata FROM bronze.airports GROUP BY iata HAVING count(*) > 1;
