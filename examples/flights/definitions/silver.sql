CREATE STREAMING TABLE silver.flights (
  CONSTRAINT has_route EXPECT (origin IS NOT NULL AND destination IS NOT NULL) ON VIOLATION FAIL UPDATE,
  CONSTRAINT plausible_delay EXPECT (delay_minutes BETWEEN -120 AND 1439) ON VIOLATION DROP ROW,
  CONSTRAINT not_an_hour_early EXPECT (delay_minutes >= -60)
) AS
SELECT f.date AS flown_at, f.delay AS delay_minutes, f.distance AS miles, f.origin, f.destination, a.city
FROM STREAM(bronze.flights) AS f
LEFT JOIN bronze.airports AS a ON a.iata = f.origin;
