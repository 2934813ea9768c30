import os

import fanfold as ff

table = ff.sinks.Sql(os.environ["CITY_DB"], "parcels", mode="replace", key="id")
pipeline = ff.csv("parcels.csv").as_int("id").save(table)
