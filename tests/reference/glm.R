# Values from glm, MASS, sandwich, statmod and marginaleffects. make.py runs it.
suppressMessages({library(MASS); library(sandwich); library(marginaleffects)})
arguments <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
exact <- glm.control(epsilon = 1e-16, maxit = 60)
first <- function(values) unname(values[1:8])

# glm stops on the deviance, which leaves half the digits, so each fit is restarted from its own answer.
settled <- function(formula, family, data, mustart = NULL) {
  fit <- suppressWarnings(do.call(glm, list(formula, family, data, control = exact, mustart = mustart)))
  for (round in 1:25) fit <- suppressWarnings(glm(formula, family, data, control = exact, start = coef(fit)))
  fit
}

record <- function(fit, data, dispersion = NULL) {
  summary <- summary.glm(fit, dispersion = dispersion)
  predicted <- predict.glm(fit, data[1:8, ], type = "response", se.fit = TRUE, dispersion = dispersion)
  list(params = coef(fit), bse = summary$coefficients[, 2], pvalues = summary$coefficients[, 4],
       scale = summary$dispersion, deviance = deviance(fit), null_deviance = fit$null.deviance,
       pearson_chi2 = sum(residuals(fit, "pearson")^2), llf = as.numeric(logLik(fit)), aic = AIC(fit),
       HC1 = sqrt(diag(vcovHC(fit, "HC1"))), HC3 = sqrt(diag(vcovHC(fit, "HC3"))),
       cluster = sqrt(diag(vcovCL(fit, seq_len(nrow(data)) %% 37, type = "HC0"))),
       resid_pearson = first(residuals(fit, "pearson")), resid_deviance = first(residuals(fit, "deviance")),
       leverage = first(hatvalues(fit)), cooks_distance = first(cooks.distance(fit, dispersion = summary$dispersion)),
       student_resid = first(rstudent(fit)), predicted = first(predicted$fit), predicted_se = first(predicted$se.fit))
}

wages <- read("wage1"); crime <- read("crime1"); fertility <- read("fertil1"); mroz <- read("mroz")
amounts <- sqrt(wage) ~ educ + exper + female
arrests <- narr86 ~ pcnv + ptime86 + black + offset(log(1 + qemp86))
children <- kids ~ educ + age + black
guide <- fitted(glm(amounts, Gamma("log"), wages))
out <- list()
for (link in c("log", "inverse", "identity")) {
  for (family in list(Gamma(link), inverse.gaussian(link))) {
    fit <- settled(amounts, family, wages, mustart = guide)
    out[[paste(sub(".", "_", tolower(family$family), fixed = TRUE), link)]] <- record(fit, wages)
  }
}
for (link in c("identity", "log")) out[[paste("gaussian", link)]] <- record(settled(amounts, gaussian(link), wages), wages)
for (link in c("identity", "sqrt")) out[[paste("poisson", link)]] <- record(settled(children, poisson(link), fertility), fertility)
counts <- settled(arrests, poisson(), crime)
out[["poisson log"]] <- record(counts, crime)
out[["binomial cloglog"]] <- record(settled(inlf ~ educ + age + kidslt6, binomial("cloglog"), mroz), mroz)
out[["tweedie log"]] <- record(settled(hours ~ educ + age + kidslt6, statmod::tweedie(1.5, 0), mroz), mroz)

spread <- suppressWarnings(glm.nb(arrests, crime, control = glm.control(epsilon = 1e-13, maxit = 200)))
theta <- theta.ml(crime$narr86, fitted(spread), limit = 100, eps = 1e-13)
fixed <- settled(arrests, negative.binomial(as.numeric(theta)), crime)
out[["negbin log"]] <- modifyList(record(fixed, crime, 1), list(
  llf = as.numeric(logLik(spread)), aic = AIC(spread), student_resid = NULL, theta = as.numeric(theta),
  theta_se = attr(theta, "SE"),
  llnull = as.numeric(logLik(glm.nb(narr86 ~ offset(log(1 + qemp86)), crime, control = glm.control(1e-12, 200))))))

weighted <- glm(amounts, Gamma("log"), wages, weights = 1 + numdep, control = exact)
for (round in 1:25) weighted <- suppressWarnings(update(weighted, start = coef(weighted)))
out$weighted <- record(weighted, wages)
small <- settled(sqrt(wage) ~ educ, Gamma("log"), wages)
out$nested <- as.list(anova(small, settled(amounts, Gamma("log"), wages), test = "F")[2, c("F", "Pr(>F)")])

options(marginaleffects_numDeriv = list(method = "Richardson"))
effects <- function(fit) as.data.frame(avg_slopes(fit, eps = 1e-4))[c("term", "estimate", "std.error")]
out$effects <- list(
  poisson = effects(glm(narr86 ~ pcnv * black + I(pcnv^2) + offset(log(1 + qemp86)), poisson, crime, control = exact)),
  cloglog = effects(glm(inlf ~ educ * city + age, binomial("cloglog"), mroz, control = exact)),
  gamma = effects(glm(wage ~ educ * female + exper, Gamma("inverse"), wages, control = exact)))
jsonlite::write_json(out, arguments[2], digits = I(15), auto_unbox = TRUE, dataframe = "columns", na = "null")
