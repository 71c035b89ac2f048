"""R's answers beside ours, as docs/coming-from.md quotes them: `python -m benchmarks.beside_r [WORD ...]`.

This needs R with lme4, mgcv, emmeans and mice. The words choose among the comparisons.
"""

import io
import subprocess
import sys
import warnings

import pandas as pd

import conjugant as cj

PENGUINS = "examples/penguins.csv"
READ_PENGUINS = f"penguins <- read.csv('{PENGUINS}', stringsAsFactors = TRUE)"


def r(*lines):
    return subprocess.run(
        ["Rscript", "-"], input="\n".join(lines), stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def r_table(name):
    return pd.read_csv(io.StringIO(r(f"write.csv({name}, row.names = FALSE)")))


def compare_lm():
    formula = "body_mass_g ~ flipper_length_mm + species"
    yield r(READ_PENGUINS, f"fit <- lm({formula}, penguins)", "summary(fit)", "confint(fit)")
    yield (fit := cj.regress(formula, PENGUINS))
    yield fit.estimate("species[Gentoo]").scale, fit.prob("species[Gentoo] < 0")
    curve = "dist ~ poly(speed, 2)"
    yield r(f"fit <- lm({curve}, cars)", "coef(fit)", "predict(fit, data.frame(speed = 20))")
    yield (fit := cj.regress(curve, r_table("cars"))).summary()["mean"], fit.predict({"speed": 20})
    yield r("cars$twice <- 2 * cars$speed", "coef(lm(dist ~ speed + twice, cars))")
    yield cj.regress("dist ~ speed + twice", r_table("transform(cars, twice = 2 * speed)"))


def compare_glm():
    formula, table = "low ~ lwt + smoke + ht", "MASS::birthwt"
    yield r(f"fit <- glm({formula}, binomial, {table})", "coef(summary(fit))", "confint(fit)")
    yield cj.regress(formula, r_table(table), family="binomial", rng=0)
    separated = "data.frame(treated = rep(0:1, each = 10), cured = rep(c(0, 1), c(6, 14)))"
    yield r(f"coef(summary(glm(cured ~ treated, binomial, {separated})))")
    yield cj.regress("cured ~ treated", r_table(separated), family="binomial", rng=0)


def compare_lme4():
    for formula, table in [
        ("Reaction ~ Days + (Days | Subject)", "lme4::sleepstudy"),
        ("Yield ~ (1 | Batch)", "lme4::Dyestuff2"),
    ]:
        yield r(f"summary(lme4::lmer({formula}, {table}))")
        yield cj.regress(formula, r_table(table), rng=0)
    formula = "outcome ~ treatment * time + (1 | ID)"
    table = "transform(mice::toenail, time = month)"
    for nodes in (1, 30):
        yield r(f"lme4::glmer({formula}, {table}, binomial, nAGQ = {nodes})")
    yield cj.regress(formula, r_table(table), family="binomial", rng=0)


def compare_mgcv():
    times = [10, 20, 30, 40, 50]
    for size in (10, 40):
        yield r(
            f"fit <- mgcv::gam(accel ~ s(times, k = {size}), data = MASS::mcycle, method = 'REML')",
            f"data.frame(predict(fit, data.frame(times = c{tuple(times)}), se.fit = TRUE))",
        )
    fit = cj.regress("accel ~ s(times)", r_table("MASS::mcycle"), rng=0)
    yield fit.predict({"times": times}, target="mean")


def compare_emmeans():
    for formula, options in [
        ("body_mass_g ~ flipper_length_mm + island + sex", ""),
        ("body_mass_g ~ island + species", ""),
        ("body_mass_g ~ island + species", ", weights = 'proportional'"),
        ("log(body_mass_g) ~ island", ", type = 'response'"),
    ]:
        yield formula + options
        yield r(
            READ_PENGUINS,
            f"means <- emmeans::emmeans(lm({formula}, na.omit(penguins)), 'island'{options})",
            "means",
            "confint(pairs(means, reverse = TRUE))",
            "confint(pairs(means, reverse = TRUE), adjust = 'none')",
        )
        penguins = pd.read_csv(PENGUINS).dropna()
        fit = cj.regress(formula, penguins)
        yield fit.means("island", penguins)
        yield fit.contrasts("island", penguins, pairs=True)


def compare_mice():
    # The product's true coefficient is 1, and a third of x is missing completely at random.
    simulated = (
        "local({set.seed(1); x <- rnorm(3000); z <- rnorm(3000); y <- x + z + x * z + rnorm(3000);"
        "x[1:1000] <- NA; data.frame(x, z, y)})"
    )
    for formula, table, copies in [
        ("Ozone ~ Solar.R + Wind + Temp", "airquality[1:4]", 100),
        ("y ~ x * z", simulated, 20),
    ]:
        yield r(
            f"copies <- mice::mice({table}, m = {copies}, seed = 1, printFlag = FALSE)",
            f"summary(mice::pool(with(copies, lm({formula}))))",
        )
        yield cj.regress(formula, r_table(table), missing="impute", m=copies, rng=0)


def main():
    warnings.simplefilter("ignore", cj.ConjugantWarning)
    print(r("R.version.string"))
    for name, comparison in list(globals().items()):
        if name.startswith("compare_") and (not sys.argv[1:] or name.removeprefix("compare_") in sys.argv):
            print(f"## {name.removeprefix('compare_')}", *comparison(), sep="\n\n", flush=True)


if __name__ == "__main__":
    main()
