# Values from fixest for several sets of fixed effects. make.py runs it.
suppressMessages(library(fixest))
arguments <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")), na.strings = "")

record <- function(data, formula, cluster, weights = NULL) {
  fit <- feols(as.formula(formula), read(data), weights = if (!is.null(weights)) as.formula(paste("~", weights)),
               fixef.rm = "singletons", fixef.tol = 1e-11, notes = FALSE)
  list(data = data, formula = formula, cluster = cluster, weights = weights, params = coef(fit), nobs = nobs(fit),
       df_resid = degrees_freedom(fit, "resid", vcov = "iid"), classical = se(fit, vcov = "iid"),
       HC1 = se(fit, vcov = "hetero"), clustered = se(fit, cluster = cluster), r2 = r2(fit, c("r2", "wr2")))
}
out <- list(
  two_way = record("Fatalities", "fatal ~ beertax + unemp | state + year", "state"),
  weighted = record("Fatalities", "fatal ~ beertax + unemp | state + year", "year", "pop"),
  trends = record("Fatalities", "fatal ~ beertax | state[unemp] + year", "state"),
  crossed_slopes = record("wagepan", "lwage ~ union + married | nr + year[hours]", "educ"),
  combined = record("wagepan", "lwage ~ union + married | nr + educ^year", "nr"),
  singletons = record("InstEval", "y ~ service + lectage | s + d", "d"),
  two_clusters = record("InstEval", "y ~ service + lectage | s + d", c("s", "dept")),
  flights = record("flights", "arr_delay ~ dep_delay + distance | tailnum + dest + hour", "tailnum"))
jsonlite::write_json(out, arguments[2], digits = I(15), auto_unbox = TRUE, null = "null")
