CREATE MATERIALIZED VIEW gold.airport_delays AS
SELECT origin, city,
  count(*) AS flights,
  round(avg(delay_minutes), 1) AS mean_delay,
  max(delay_minutes) AS worst_delay
FROM silver.flights
GROUP BY origin, city;
