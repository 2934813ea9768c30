"""Add each order's region from an HTTP service that allows only so many calls a second.

python examples/http_enrich.py ORDERS.csv OUTPUT_FOLDER SERVICE_URL CALLS_A_SECOND   (needs httpx)

The service answers GET /regions?zip=00420 with {"region": "..."}, or with 404.
"""

import sys
from pathlib import Path

import httpx

import fanfold as ff

if len(sys.argv) != 5:
    sys.exit(__doc__)
source, folder, url, rate = sys.argv[1], Path(sys.argv[2]), sys.argv[3], float(sys.argv[4])


def lookup(p):
    client = httpx.AsyncClient(base_url=url)  # one pool of connections for the run

    async def region(row):
        response = await client.get("/regions", params={"zip": row["zip"]})
        if response.status_code == 404:  # an answer, so there is no point in trying again
            return ff.reject("the service doesn't know this zip", ff.Category.MISSING_DATA)
        response.raise_for_status()  # tried again, after any Retry-After
        return response.json()["region"]

    enriched = p.add_field("region", region, concurrency=20, retries=2, timeout=4, rate=rate)
    return enriched.after(client.aclose)


folder.mkdir(parents=True, exist_ok=True)
orders = ff.csv(source).collect(lookup).save(folder / "enriched.csv")
print(orders.on_rejection(folder / "rejected.csv", original=True).go())
