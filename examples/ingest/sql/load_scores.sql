CREATE TABLE IF NOT EXISTS score (
    data_set_id INTEGER, person_id INTEGER, played DATE, month TEXT, points DECIMAL, home BOOLEAN
);

INSERT INTO score
SELECT {data_set_id}, person_id, played, strftime('%Y-%m', played), points, home FROM {table_name};
