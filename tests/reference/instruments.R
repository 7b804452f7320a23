# Two-stage least squares from AER, sandwich, estimatr and fixest. make.py runs it.
suppressMessages({library(AER); library(estimatr); library(fixest)})
arguments <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
card <- read("card"); panel <- read("wagepan")

aer <- function(fit, covariance = NULL) {
  s <- summary(fit, vcov. = covariance, diagnostics = TRUE)
  list(params = as.list(coef(fit)), bse = as.list(s$coefficients[, 2]), rsquared = s$r.squared,
       rsquared_adj = s$adj.r.squared, fvalue = s$waldtest[1], tests = unname(s$diagnostics))
}
one <- lwage ~ exper + expersq + black + south + educ | exper + expersq + black + south + nearc2 + nearc4
# Experience is age less schooling less 6, so the first stages' residuals are dependent.
three <- lwage ~ black + south + educ + exper + expersq | black + south + nearc2 + nearc4 + age + I(age^2)
out <- list(
  one = aer(ivreg(one, data = card)), weighted = aer(ivreg(one, data = card, weights = weight)),
  HC1 = aer(ivreg(one, data = card), function(fit) vcovHC(fit, type = "HC1")),
  three = aer(ivreg(three, data = card)),
  HAC = as.list(sqrt(diag(NeweyWest(ivreg(one, data = card), lag = 4, prewhite = FALSE, adjust = TRUE)))),
  HC2 = as.list(iv_robust(one, card, se_type = "HC2")$std.error),
  HC3 = as.list(iv_robust(one, card, se_type = "HC3")$std.error))

fixest <- function(...) {
  fit <- feols(lwage ~ married | nr + year | union ~ manuf + trad + occ1, panel, panel.id = ~ nr + year, fixef.tol = 1e-11, ...)
  list(params = rev(coef(fit)), bse = rev(se(fit)), pvalues = rev(pvalue(fit)), first = fitstat(fit, "ivwald")[[1]]$stat,
       sargan = fitstat(fit, "sargan")$sargan$stat, wu = fitstat(fit, "wh")$wh$stat)
}
out$panel <- list(
  classical = fixest(vcov = "iid"), HC1 = fixest(vcov = "hetero"), cluster = fixest(cluster = ~nr),
  two_way = fixest(cluster = ~ nr + exper), HAC = fixest(vcov = "NW"), DK = fixest(vcov = "DK"),
  weighted = fixest(cluster = ~nr, weights = ~hours))
jsonlite::write_json(out, arguments[2], digits = NA, auto_unbox = TRUE)
