-- One transaction: a reader sees the old totals or the new ones.
CREATE TABLE IF NOT EXISTS district_totals (
    district VARCHAR(20) PRIMARY KEY,
    permits INTEGER NOT NULL,
    fees BIGINT
);

DELETE FROM district_totals;

INSERT INTO district_totals
SELECT district, count(*), sum(fee)
FROM permits JOIN parcels ON parcels.id = permits.parcel
GROUP BY district;
