# Values from splines, contr.sum, and fixest's i() and lags. make.py runs it.
suppressMessages({library(splines); library(fixest)})
arguments <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
record <- function(fit) list(params = unname(coef(fit)), bse = unname(sqrt(diag(vcov(fit)))))
out <- list()

wages <- read("wage1")
new <- data.frame(exper = c(-5, 1, 12.5, 51, 70), tenure = c(-3, 0, 2.5, 44, 60))
terms <- c("bs(exper, df=5)", "bs(exper)", "bs(exper, df=4, degree=1)", "bs(exper, knots=c(10, 20), degree=2)",
           "bs(tenure, df=6)", "bs(exper, df=5, Boundary.knots=c(3, 40))", "ns(exper, df=4)", "ns(exper, df=1)",
           "ns(tenure, df=5)", "ns(exper, knots=c(10, 20), Boundary.knots=c(3, 40))")
out$splines <- sapply(terms, simplify = FALSE, function(term) suppressWarnings({
  fit <- lm(reformulate(term, "lwage"), wages)
  c(record(fit), list(predictions = unname(predict(fit, new))))
}))

wages$kids <- factor(pmin(wages$numdep, 2)); wages$sex <- factor(wages$female)
sums <- function(formula) record(lm(formula, wages, contrasts = list(kids = contr.sum, sex = contr.sum)))
out$sums <- list(crossed = sums(lwage ~ kids * sex), slopes = sums(lwage ~ kids * educ + sex))

panel <- read("wagepan")
panel <- panel[(panel$nr + panel$year) %% 7 != 0, ]
fit <- function(formula) record(feols(formula, panel, vcov = "iid", panel.id = ~ nr + year, notes = FALSE))
out$panel <- list(
  indicators = fit(lwage ~ i(year, union, ref = 1983) + i(year, ref = c(1980, 1987)) + hours),
  every_level = fit(lwage ~ i(year, union)),
  lags = fit(lwage ~ l(hours, 1) + l(union, 2) + f(hours, 1)),
  differences = fit(d(lwage) ~ d(hours) + l(lwage, 1)))

mroz <- read("mroz")
fit <- glm(inlf ~ ns(age, df = 3) + bs(nwifeinc, df = 4) * kidslt6 + asinh(exper), binomial, mroz, epsilon = 1e-14)
slope <- function(name, coefficients = coef(fit), step = 1e-5) {
  fit$coefficients <- coefficients
  moved <- function(change) suppressWarnings(predict(fit, replace(mroz, name, mroz[name] + change), "response"))
  mean(moved(step) - moved(-step)) / (2 * step)
}
out$effects <- sapply(c("age", "nwifeinc", "kidslt6", "exper"), simplify = FALSE, function(name) {
  gradient <- apply(1e-3 * diag(length(coef(fit))), 1, function(change)
    (slope(name, coef(fit) + change) - slope(name, coef(fit) - change)) / 2e-3)
  c(slope(name), sqrt(gradient %*% vcov(fit) %*% gradient))
})
jsonlite::write_json(out, arguments[2], digits = I(15), auto_unbox = TRUE, dataframe = "columns")
