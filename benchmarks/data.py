"""Writes the seeded `orders.csv`: python -m benchmarks.data PATH [ROWS]"""

import sys
from pathlib import Path

from fanfold.bench.data import COLUMNS, ROWS, orders, orders_file, write_orders

__all__ = ["COLUMNS", "ROWS", "orders", "orders_file", "write_orders"]

if __name__ == "__main__":
    write_orders(Path(sys.argv[1]), *map(int, sys.argv[2:]))
