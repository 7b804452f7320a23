# Values from nnet, MASS, ordinal, sandwich and marginaleffects. make.py runs it.
suppressMessages({library(nnet); library(MASS); library(ordinal); library(sandwich); library(marginaleffects)})
arguments <- commandArgs(TRUE)
affairs <- read.csv(file.path(arguments[1], "affairs.csv"))
affairs$rating <- factor(affairs$ratemarr)
affairs$faith <- factor(affairs$relig)
affairs$w <- 1 + affairs$occup / 4
clusters <- seq_len(nrow(affairs)) %% 37
model <- rating ~ male * yrsmarr + educ + faith

robust <- function(scores, bread) {
  # sandwich's own estimators, on scores and a bread that it has no method to extract
  fit <- structure(list(scores = scores, bread = bread * nrow(scores)), class = "given")
  list(HC0 = sqrt(diag(sandwich(fit))), HC1 = sqrt(diag(sandwich(fit, adjust = TRUE))),
       cluster = sqrt(diag(vcovCL(fit, clusters, type = "HC0"))),
       HAC = sqrt(diag(NeweyWest(fit, 3, prewhite = FALSE, adjust = TRUE))))
}
registerS3method("estfun", "given", function(x, ...) x$scores)
registerS3method("bread", "given", function(x, ...) x$bread)
effects <- function(fit, ...) {
  as.data.frame(do.call(avg_slopes, list(fit, eps = 1e-3, numderiv = list("richardson", eps = 1e-3, d = 1e-2), ...)))[c("term", "contrast", "group", "estimate", "std.error")]
}

# nnet and polr stop on the likelihood, which leaves half the digits. So nnet's answer takes Newton's steps with its
# own Hessian, and polr starts from that of ordinal.
multinomial <- function(formula, w = rep(1, nrow(affairs))) {
  X <- model.matrix(formula, affairs)
  refit <- function(...) do.call(multinom, list(formula, affairs, weights = w, Hess = TRUE, trace = FALSE, ...))
  fit <- refit(maxit = 1000, reltol = 1e-16)
  for (step in 1:4) {
    scores <- do.call(cbind, lapply(2:5, function(k) w * residuals(fit)[, k] * X))
    fit <- refit(maxit = 0, Wts = c(rbind(0, cbind(0, t(matrix(c(t(coef(fit))) + solve(fit$Hessian, colSums(scores)), ncol(X))))) |> t()))
  }
  c(list(fit = fit, params = c(t(coef(fit))), bse = sqrt(diag(solve(fit$Hessian))), llf = -deviance(fit) / 2, aic = fit$AIC,
         predicted = unname(fitted(fit)[1:8, ])), robust(scores, solve(fit$Hessian)))
}

ordered <- function(formula, link, w = rep(1, nrow(affairs))) {
  fit <- do.call(clm, list(formula, data = affairs, weights = w, link = link, gradTol = 1e-11, relTol = 1e-12))
  slopes_first <- c(seq_along(fit$beta) + 4, 1:4)
  old <- do.call(polr, list(formula, affairs, weights = w, start = coef(fit)[slopes_first], Hess = TRUE,
                            method = if (link == "logit") "logistic" else link, control = list(maxit = 0)))
  covariance <- vcov(fit)[slopes_first, slopes_first]
  predicted <- predict(fit, affairs[1:8, c("male", "yrsmarr", "educ", "faith")], se.fit = TRUE)
  c(list(fit = old, covariance = covariance, params = coef(fit)[slopes_first], bse = sqrt(diag(covariance)),
         llf = as.numeric(logLik(old)), aic = AIC(fit), predicted = unname(predicted$fit),
         predicted_se = unname(predicted$se.fit)),
    robust(estfun(fit)[, slopes_first], covariance))
}

fits <- list(mlogit = multinomial, ologit = function(formula, ...) ordered(formula, "logit", ...),
             oprobit = function(formula, ...) ordered(formula, "probit", ...))
out <- lapply(fits, function(fitter) {
  found <- fitter(model)
  order <- names(get_coef(found$fit))
  covariance <- if (is.null(found$covariance)) TRUE else found$covariance[order, order]
  found$effects <- effects(found$fit, vcov = covariance)
  found$weighted <- fitter(model, affairs$w)[c("params", "bse", "HC1", "cluster")]
  found$lr <- 2 * (found$llf - fitter(rating ~ male + educ)$llf)
  found[setdiff(names(found), c("fit", "covariance"))]
})
jsonlite::write_json(out, arguments[2], digits = I(15), auto_unbox = TRUE, dataframe = "columns", na = "null")
