"""Thumbnails of an animation's frames: each worker has its own decoder and its own sink.

python examples/images.py OUTPUT_FOLDER    (needs Pillow)

Workers never run this script again, so it needs no `__main__` guard.
"""

import sys
from pathlib import Path

from PIL import Image, ImageDraw

import fanfold as ff

FRAMES = 48

if len(sys.argv) != 2:
    sys.exit(__doc__)
folder = Path(sys.argv[1])
film = folder / "film.tiff"


def draw(number):
    frame = Image.new("RGB", (320, 240), "navy")
    ImageDraw.Draw(frame).circle((number * 320 // FRAMES, 120), 30, fill="gold")
    return frame


class Thumbnails(ff.Sink):
    """Saves drafts, which get their real names only if the whole run succeeds."""

    def open(self):
        self.drafts = []

    def write(self, row):
        self.drafts.append(folder / f"frame-{row['frame']:03}.draft")
        row["image"].save(self.drafts[-1], "PNG")

    def finish(self):
        return {"worker": ff.worker_index(), "saved": len(self.drafts)}

    def commit(self):
        for draft in self.drafts:
            draft.replace(draft.with_suffix(".png"))

    def abort(self):
        for draft in self.drafts:
            draft.unlink(missing_ok=True)


def worker(p):
    decoder = Image.open(film)  # it has a position, so it can't be shared

    def thumbnail(row):
        decoder.seek(row["frame"])
        return decoder.resize((80, 60))

    return p.add_field("image", thumbnail).after(decoder.close).save(Thumbnails())


def collector(p):
    counts = {}  # it gets one row from each worker: what that worker's sink returned

    def count(row):
        counts[row["worker"]] = row["saved"]
        return row

    def report():
        print(f"{len(counts)} workers saved {sum(counts.values())} thumbnails in {folder}")

    return p.add_step(count).after(report)


folder.mkdir(parents=True, exist_ok=True)
draw(0).save(film, save_all=True, append_images=map(draw, range(1, FRAMES)), compression="tiff_lzw")

frames = ff.rows({"frame": number} for number in range(FRAMES))
print(frames.spread(worker, workers=2).collect(collector).go())
