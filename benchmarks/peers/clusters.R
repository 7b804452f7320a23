# The R peers of clusters.py.
estimatr <- function(job, frame, slopes) {
  loadNamespace("estimatr")
  formula <- reformulate(slopes, "y")
  list(label = "lm_robust", run = function(tol) estimatr::lm_robust(formula, frame, clusters = g, se_type = "CR2"),
       read = function(fit) list(unname(coef(fit)), unname(fit$std.error)))
}

strucchange <- function(job, frame, slopes) {
  loadNamespace("strucchange")
  run <- function(tol) {
    found <- strucchange::breakpoints(reformulate(slopes, "y"), data = frame, breaks = 5)
    strucchange::breakpoints(found, breaks = 5)
  }
  list(label = "breakpoints", run = run, read = function(found) list(found$breakpoints, NULL))
}
