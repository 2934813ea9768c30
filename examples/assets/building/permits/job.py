import os

import fanfold as ff


def pipeline():
    return (
        ff.csv("permits.csv")
        .as_int("id", "parcel", "fee")
        .as_date("issued")
        .save(ff.sinks.Sql(os.environ["CITY_DB"], "permits", mode="replace", key="id"))
        .on_rejection("failed.csv")
    )
