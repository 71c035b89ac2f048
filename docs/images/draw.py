"""Draw the pictures of the README and the tutorial into this folder: `python docs/images/draw.py`."""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import conjugant as cj

HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "examples"
BLUE, GREY = "#0072B2", "#BBBBBB"
BREAK_EVEN = 4


def save(axes, name, size):
    figure = np.ravel(axes)[0].figure
    figure.set_size_inches(size)
    figure.savefig(HERE / f"{name}.png", dpi=110, bbox_inches="tight")


def without_frame(ax):
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.set_yticks([])


def draw_scores(pupils):
    _, axes = plt.subplots(3, sharex=True, sharey=True)
    for ax, (class_type, scores) in zip(axes, pupils.groupby("class_type")["reading"], strict=True):
        ax.hist(scores.dropna(), bins=np.arange(310, 640, 10), density=True, color=GREY)
        ax.axvline(scores.mean(), color=BLUE)
        ax.text(0.6, 0.5, f"{class_type}: mean {scores.mean():.0f}", transform=ax.transAxes)
        without_frame(ax)
    axes[-1].set_xlabel("Reading score")
    return axes


def draw_posterior(gain):
    _, ax = plt.subplots()
    edges = np.arange(0, 12.5, 0.5)
    colours = np.where(edges[:-1] >= BREAK_EVEN, BLUE, GREY)
    ax.bar(edges[:-1], np.diff(gain.cdf(edges)), width=0.48, align="edge", color=colours)
    ax.text(0.72, 0.8, f"Worth the money: {gain.sf(BREAK_EVEN):.2f}", color=BLUE, transform=ax.transAxes)
    ax.text(0.04, 0.3, f"Not worth it: {gain.cdf(BREAK_EVEN):.2f}", color="#555555", transform=ax.transAxes)
    ax.set_xlabel("Gain in the mean reading score from a small class")
    without_frame(ax)
    return ax


def main():
    warnings.filterwarnings("ignore", "Dropped", cj.ConjugantWarning)
    penguins = pd.read_csv(EXAMPLES / "penguins.csv")
    line = cj.regress("body_mass_g ~ flipper_length_mm + species", penguins)
    save(line.plot("curve", x="flipper_length_mm", data=penguins, samples=0), "penguins", (7.5, 4.5))

    pupils = pd.read_csv(EXAMPLES / "class_size.csv")
    fit = cj.regress("reading ~ class_type + sex + free_lunch + (1 | school) + (1 | teacher)", pupils, rng=0)
    save(draw_scores(pupils), "tutorial-scores", (7, 3))
    save(fit.plot("levels", grouping="school"), "tutorial-schools", (6.5, 4.5))
    save(fit.contrasts("class_type", pairs=True).plot(), "tutorial-contrasts", (6.5, 2))
    save(draw_posterior(fit.estimate("class_type[small]")), "tutorial-posterior", (7, 2.5))


if __name__ == "__main__":
    main()
