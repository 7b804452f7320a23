# Values from glm and sandwich for sampling weights and fractional responses. make.py runs it.
suppressMessages(library(sandwich))
arguments <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
mroz <- transform(read("mroz"), w = 1000.3 * (1 + age %% 7) / 3, half = inlf / 2 + (age %% 3) / 4)

errors <- function(fit) {
  types <- c("HC0", "HC1", "HC2", "HC3")
  covariances <- c(setNames(lapply(types, function(type) vcovHC(fit, type)), types),
                   list(classical = vcov(fit), cluster = vcovCL(fit, cluster = mroz$age)))
  c(list(params = coef(fit)), lapply(covariances, function(v) sqrt(diag(v))))
}
# R's own start diverges under weights this large.
binary <- function(formula, link, ...) suppressWarnings(
  glm(formula, binomial(link), mroz, start = rep(0, 4), epsilon = 1e-15, maxit = 100, ...))
out <- list(ols = errors(lm(inlf ~ educ + exper + kidslt6, mroz, weights = w)))
for (link in c("logit", "probit")) {
  out[[link]] <- errors(do.call(binary, list(inlf ~ educ + exper + kidslt6, link, weights = mroz$w)))
  out[[paste("fractional", link)]] <- errors(binary(half ~ educ + exper + kidslt6, link))
}
jsonlite::write_json(out, arguments[2], digits = I(15), auto_unbox = TRUE)
