"""Draws the output of `scheduler_bench controllers` into the named PNG file."""

import csv
import itertools
import sys

from matplotlib.figure import Figure

figure = Figure(figsize=(8, 6), layout="tight")
runs = itertools.groupby(csv.reader(sys.stdin), lambda row: row[0])
for axes, (name, rows) in zip(figure.subplots(3, sharex=True, sharey=True), runs):
    times, in_flight, refused = zip(*((float(row[1]), float(row[2]), row[3] == "1") for row in rows))
    axes.plot([0, 20, 20, 40, 40, 85], [30, 30, 15, 15, 30, 30], "--", color="grey", label="the provider's cap")
    axes.plot(times, in_flight, color="#1667c9", linewidth=0.6, label="calls in flight")
    axes.plot(list(itertools.compress(times, refused)), [1] * sum(refused), "|", color="#c62828", label="refusals")
    axes.set_title(f"{name}: done in {times[-1]:.0f} s, {sum(refused) / refused.count(False):.1%} refused", loc="left")
    axes.set_ylim(0, 45)
axes.set_xlabel("seconds")
figure.axes[0].legend(ncols=3, loc="upper right")
figure.savefig(sys.argv[1], dpi=100)
