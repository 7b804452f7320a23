# Panel covariances and an event study from fixest. make.py runs it.
suppressMessages(library(fixest))
arguments <- commandArgs(TRUE)
whole <- read.csv(file.path(arguments[1], "wagepan.csv"))
panel <- whole[(whole$nr * 7 + whole$year * 3) %% 11 > 1, ]  # every man loses a year or two
record <- function(fit) list(params = coef(fit), bse = se(fit), pvalues = pvalue(fit))
pooled <- function(...) record(feols(lwage ~ union + married + hours, panel, panel.id = ~ nr + year, ...))
within <- function(...) record(feols(lwage ~ union + married + hours | nr, panel, panel.id = ~ nr + year, ...))
out <- list(
  pooled_hac = pooled(vcov = NW(3) ~ nr + year), pooled_dk = pooled(vcov = DK(2) ~ year),
  default_hac = within(vcov = "NW"), default_dk = within(vcov = "DK"),
  weighted_hac = within(vcov = NW(4) ~ nr + year, weights = ~educ),
  weighted_dk = within(vcov = DK(3) ~ year, weights = ~educ),
  three_way = pooled(cluster = ~ nr + exper + educ), four_way = pooled(cluster = ~ nr + exper + educ + year),
  logit_dk = record(feglm(union ~ married + educ, panel, "logit", vcov = DK(1) ~ year, glm.tol = 1e-12)))
jsonlite::write_json(out, arguments[2], digits = NA, auto_unbox = TRUE)
