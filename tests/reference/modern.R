# Values from fixest and marginaleffects. make.py runs it.
suppressMessages({library(fixest); library(marginaleffects)})
arguments <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
out <- list()

panel <- read("wagepan")
record <- function(fit) list(params = coef(fit), bse = se(fit), pvalues = pvalue(fit), r2 = r2(fit, c("r2", "ar2")))
absorbed <- function(...) feols(lwage ~ union + married + hours | nr, panel, fixef.rm = "none", ...)
out$fixest <- list(
  classical = record(absorbed(vcov = "iid")), HC1 = record(absorbed(vcov = "hetero")),
  nested = record(absorbed(cluster = ~nr)), crossed = record(absorbed(cluster = ~year)),
  two_way = record(absorbed(cluster = ~ nr + year)), weighted = record(absorbed(cluster = ~nr, weights = ~hours)),
  pooled = record(feols(lwage ~ union + married + hours, panel, cluster = ~ nr + year)),
  within = r2(absorbed(), "wr2"), effects = fixef(absorbed())$nr[1:10])

mroz <- read("mroz"); mroz$kids <- factor(pmin(mroz$kidsge6, 2))
formula <- inlf ~ educ * city + exper + I(exper^2) + exper:kids + kids + log(age)
options(marginaleffects_numDeriv = list(method = "Richardson"))
effects <- function(...) {
  table <- as.data.frame(avg_slopes(..., eps = 1e-4))
  table[intersect(c("term", "contrast", "city", "exper", "estimate", "std.error"), names(table))]
}
fits <- list(ols = lm(formula, mroz), logit = glm(formula, binomial, mroz, epsilon = 1e-14),
             probit = glm(formula, binomial("probit"), mroz, epsilon = 1e-15, maxit = 100))
out$effects <- lapply(fits, function(fit) list(
  average = effects(fit), by = effects(fit, by = "city"),
  at = effects(fit, newdata = transform(mroz, exper = 5))))
jsonlite::write_json(out, arguments[2], digits = I(15), auto_unbox = TRUE, dataframe = "columns")
