"""Each file format, to or from CSV, beside its library used directly."""

from benchmarks.harness import Contest

WIDTHS = {"order_id": 12, "customer": 24, "email": 32, "country": 2, "city": 16, "price": 8}
STARTS = [sum(list(WIDTHS.values())[:n]) for n in range(len(WIDTHS))]


def ours(source, output):
    import fanfold as ff

    ff.read(source).save(output).go()


def orders_as(suffix):
    def data(folder, rows):
        from fanfold.bench.data import orders_file

        source, path = orders_file(folder, rows), folder / f"orders-{rows}{suffix}"
        if not path.exists():
            {".zip": _zipped, ".fixed": _padded}.get(suffix, ours)(source, path)
        return path

    return data


def _zipped(source, path):
    import zipfile

    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(source, "orders.csv")


def _padded(source, path):
    import fanfold as ff

    with open(path, "w", encoding="utf-8") as file:
        for row in ff.csv(source):
            print(*(row[name].ljust(width) for name, width in WIDTHS.items()), sep="", file=file)


def same_rows(one, other):
    import fanfold as ff

    return ff.read(one).to_polars().equals(ff.read(other).to_polars())


def _write_csv(output, rows):
    import csv

    with open(output, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def _write_dicts(output, rows):
    from itertools import chain

    first = next(rows)
    _write_csv(output, chain([first, first.values()], map(dict.values, rows)))


def calamine(source, output):
    from python_calamine import CalamineWorkbook

    sheet = CalamineWorkbook.from_path(source).get_sheet_by_index(0, load_merged_cells=False)
    _write_csv(output, sheet.iter_rows())


def xlsxwriter(source, output):
    import csv

    from xlsxwriter import Workbook

    with (
        open(source, newline="", encoding="utf-8") as file,
        Workbook(output, {"constant_memory": True}) as book,
    ):
        write = book.add_worksheet().write_string
        for number, row in enumerate(csv.reader(file)):
            for column, cell in enumerate(row):
                if cell:
                    write(number, column, cell)


def from_parquet(source, output):
    from pyarrow import csv, parquet

    file = parquet.ParquetFile(source)
    with csv.CSVWriter(output, file.schema_arrow) as writer:
        for batch in file.iter_batches():
            writer.write(batch)


def to_parquet(source, output):
    from pyarrow import csv, parquet

    from fanfold.bench.data import COLUMNS

    table = csv.read_csv(
        source,
        parse_options=csv.ParseOptions(newlines_in_values=True),
        convert_options=csv.ConvertOptions(column_types=dict.fromkeys(COLUMNS, "string")),
    )
    parquet.write_table(table, output, row_group_size=100_000)


def from_json(source, output):
    import json

    with open(source, "rb") as file:
        _write_dicts(output, iter(json.load(file)))


def from_jsonl(source, output):
    import msgspec

    with open(source, "rb") as file:
        _write_dicts(output, map(msgspec.json.decode, file))


def to_jsonl(source, output):
    import csv

    import msgspec

    with open(source, newline="", encoding="utf-8") as file, open(output, "wb") as out:
        out.writelines(msgspec.json.encode(row) + b"\n" for row in csv.DictReader(file))


def from_zip(source, output):
    import csv
    import io
    import zipfile

    with zipfile.ZipFile(source) as archive, archive.open("orders.csv") as file:
        _write_csv(output, csv.reader(io.TextIOWrapper(file, "utf-8", newline="")))


def ours_fixed(source, output):
    import fanfold as ff

    columns = {name: (at + 1, WIDTHS[name]) for name, at in zip(WIDTHS, STARTS, strict=True)}
    ff.fixed_width(source, columns).save(output).go()


def slices(source, output):
    from itertools import chain

    cuts = [slice(at, at + width) for at, width in zip(STARTS, WIDTHS.values(), strict=True)]
    with open(source, encoding="utf-8") as file:
        _write_csv(output, chain([WIDTHS], ([line[cut].strip() for cut in cuts] for line in file)))


def contest(name, library, job, large, *, read=None, write=".csv", first=ours):
    return Contest(
        name,
        {"fanfold": first, library: job},
        at_most={library: 1.5},
        sizes=(1000, large),
        data=orders_as(read) if read else None,
        suffix=write,
        same=None if write == ".csv" else same_rows,
    )


CONTESTS = [
    contest("read excel", "calamine", calamine, 200_000, read=".xlsx"),
    contest("write excel", "xlsxwriter", xlsxwriter, 30_000, write=".xlsx"),
    contest("read parquet", "pyarrow", from_parquet, 2_000_000, read=".parquet"),
    contest("write parquet", "pyarrow", to_parquet, 2_000_000, write=".parquet"),
    contest("read json", "json", from_json, 200_000, read=".json"),
    contest("read jsonl", "msgspec", from_jsonl, 200_000, read=".jsonl"),
    contest("write jsonl", "msgspec", to_jsonl, 200_000, write=".jsonl"),
    contest("read zip", "zipfile", from_zip, 200_000, read=".zip"),
    contest("read fixed width", "slices", slices, 1_000_000, read=".fixed", first=ours_fixed),
]
