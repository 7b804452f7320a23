# Values from fixest for likelihoods with fixed effects. make.py runs it.
suppressMessages(library(fixest))
arguments <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")), na.strings = "")
plain <- ssc(K.adj = FALSE, G.adj = FALSE)

# feglm stops on the deviance, which leaves half the digits, so each fit is restarted from its own answer.
record <- function(data, formula, family, cluster, weights = NULL) {
  fit <- NULL
  for (round in 1:12) {
    fit <- feglm(as.formula(formula), data, family, weights = weights, etastart = fit$linear.predictors,
                 glm.tol = 1e-12, fixef.tol = 1e-11, fixef.iter = 1e5, glm.iter = 100, notes = FALSE, warn = FALSE)
    data <- data[obs(fit), ]
  }
  list(formula = formula, cluster = cluster, nobs = nobs(fit), params = I(coef(fit)), deviance = deviance(fit),
       HC0 = I(se(fit, "hetero", ssc = plain)), clustered = I(se(fit, cluster = cluster, ssc = ssc(K.adj = FALSE))))
}

flights <- read("flights")
flights$n <- 1
routes <- aggregate(cbind(n, hour) ~ origin + dest + month, flights, sum)
routes$hour <- routes$hour / routes$n
roads <- read("Fatalities")
workers <- read("wagepan")

out <- list(
  poisson = record(roads, "fatal ~ beertax + unemp + offset(log(pop)) | state + year", poisson(), "state"),
  two_clusters = record(roads, "nfatal1517 ~ beertax | state + year", poisson(), c("state", "year"), ~pop),
  slopes = record(roads, "fatal ~ beertax + unemp | state[income] + year", poisson(), "state"),
  gravity = record(routes, "n ~ hour | origin^month + dest^month + origin^dest", poisson(), "dest"),
  logit = record(workers, "union ~ married + lwage | nr + year", binomial(), "nr"),
  probit = record(workers, "union ~ married + lwage | nr + year", binomial("probit"), "nr"),
  gamma = record(workers, "hours ~ married + union | nr + year", Gamma("log"), "nr"))
jsonlite::write_json(out, arguments[2], digits = I(15), auto_unbox = TRUE, null = "null")
