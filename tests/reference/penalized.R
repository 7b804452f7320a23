# Paths and cross-validation from glmnet, at a tight tolerance.
suppressMessages({library(glmnet); library(jsonlite)})
arguments <- commandArgs(TRUE)
d <- read.csv(file.path(arguments[1], "mroz.csv"))
X <- as.matrix(d[c("nwifeinc", "educ", "exper", "expersq", "age", "motheduc", "fatheduc", "unem", "city")])
folds <- (seq_len(nrow(d)) - 1) %% 5 + 1
weights <- d$huseduc
# glmnet scales a Gaussian response, which changes what its ridge means, so this one has a variance of 1 already.
standard <- function(y, w) y / sqrt(weighted.mean((y - weighted.mean(y, w))^2, w))
glmnet.control(fdev = 0, devmax = 1, epsnr = 1e-12, mxitnr = 200)

path <- function(family, alpha, weighted = FALSE, standardize = TRUE, offset = NULL, validated = FALSE) {
  w <- if (weighted) weights else rep(1, nrow(d))
  y <- switch(family, gaussian = standard(d$hours, w), binomial = d$inlf, poisson = d$kidsge6, gamma = d$huswage)
  kind <- if (family == "gamma") Gamma("log") else family
  settings <- list(
    x = X, y = y, family = kind, alpha = alpha, weights = w, standardize = standardize, offset = offset,
    control = list(thresh = 1e-20, maxit = 1e7)
  )
  largest <- do.call(glmnet, settings)$lambda
  # glmnet extrapolates its first penalty from the next two.
  settings$lambda <- largest[c(2, 10, 25, 45, 70, 100)]
  fit <- do.call(glmnet, settings)
  result <- list(grid = largest[c(1, 2, 100)], penalties = fit$lambda, path = t(as.matrix(coef(fit))))
  if (validated) {
    cv <- do.call(cv.glmnet, c(settings, list(foldid = folds)))
    result <- c(result, list(cv_error = cv$cvm, cv_se = cv$cvsd, best = cv$lambda.min, simplest = cv$lambda.1se))
  }
  result
}

write_json(list(
  gaussian_lasso = path("gaussian", 1, validated = TRUE),
  gaussian_weighted = path("gaussian", 1, weighted = TRUE, validated = TRUE),
  gaussian_net = path("gaussian", 0.3, weighted = TRUE),
  gaussian_ridge = path("gaussian", 0),
  gaussian_raw = path("gaussian", 0.5, standardize = FALSE),
  binomial_lasso = path("binomial", 1, validated = TRUE),
  binomial_net = path("binomial", 0.5, weighted = TRUE, validated = TRUE),
  binomial_ridge = path("binomial", 0),
  poisson_lasso = path("poisson", 1, weighted = TRUE, offset = log(d$husage), validated = TRUE),
  poisson_raw = path("poisson", 0.5, standardize = FALSE),
  gamma_lasso = path("gamma", 1)
), arguments[2], auto_unbox = TRUE, digits = 11)
