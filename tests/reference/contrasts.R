# Values from car, emmeans, marginaleffects and logistf. make.py runs it.
suppressMessages({library(car); library(emmeans); library(marginaleffects); library(sandwich); library(logistf)})
arguments <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
wages <- transform(read("wage1"), kids = factor(pmin(numdep, 3)), w = 1 + tenure %% 3,
                   region = factor(ifelse(south, "south", ifelse(west, "west", "north"))))
mroz <- transform(read("mroz"), kids = factor(pmin(kidsge6, 2)), town = factor(city))
card <- transform(read("card"), area = factor(south + 2 * smsa))
options(contrasts = c("contr.sum", "contr.poly"))
exact <- glm.control(1e-14, 100)
# glm takes its weights from the step before the last, so it starts again from its own estimate.
settled <- function(formula, family, data) {
  start <- coef(glm(formula, family, data, control = exact))
  do.call(glm, list(formula, family, data, start = start, control = exact))
}
fits <- list(
  ols = lm(lwage ~ kids * region + educ * region + female + exper + I(exper^2), wages),
  weighted = lm(lwage ~ kids * region + educ, wages, weights = w),
  nested = lm(lwage ~ region / kids + educ, wages),
  logit = settled(inlf ~ kids * town + educ, binomial, mroz),
  poisson = settled(hours ~ kids * town + educ + offset(log(age)), poisson, mroz),
  gamma = settled(wage ~ kids * region + educ, Gamma("log"), wages),
  iv = AER::ivreg(lwage ~ area * black + educ | area * black + nearc4, data = card)
)

type3 <- function(fit, ...) {
  table <- if (inherits(fit, "glm")) Anova(fit, type = 3, test.statistic = "Wald") else Anova(fit, type = 3, ...)
  table <- table[!rownames(table) %in% c("(Intercept)", "Residuals"), ]
  list(term = rownames(table), df = table$Df, statistic = table[[ncol(table) - 1]])
}
estimates <- function(grid, ...) {
  table <- summary(grid, infer = TRUE, ...)
  limits <- table[grep("CL$", names(table))]
  list(estimate = table[[attr(table, "estName")]], std_error = table$SE, p_value = table$p.value,
       conf_low = limits[[1]], conf_high = limits[[2]])
}
out <- list(type3 = lapply(fits[1:6], type3))
out$type3$iv <- type3(fits$iv, test.statistic = "F")
out$type3$robust <- type3(fits$ols, white.adjust = "hc3")
means <- suppressMessages(lapply(fits[1:6], emmeans, "kids", nesting = NULL))
means$iv <- suppressMessages(emmeans(qdrg(~ area * black + educ, card, coef(fits$iv), vcov(fits$iv), fits$iv$df.residual), "area"))
means$robust <- suppressMessages(emmeans(fits$ols, "kids", vcov. = vcovHC(fits$ols, "HC3")))
out$means <- lapply(means, estimates)
out$response <- lapply(means[4:6], estimates, type = "response")
out$tukey <- lapply(means, function(grid) estimates(pairs(grid)))
out$holm <- lapply(means, function(grid) estimates(pairs(grid, adjust = "holm")))
out$within <- estimates(pairs(emmeans(fits$ols, ~ region | kids, at = list(educ = 16))))

options(contrasts = c("contr.treatment", "contr.poly"))
plain <- lm(lwage ~ educ + exper + I(exper^2) + tenure, wages)
named <- c("b0", "educ", "exper", "square", "tenure")
out$delta <- lapply(c("educ / exper", "-exper / (2 * square)", "exp(educ) - sqrt(tenure) * exper^2"), function(text)
  unlist(deltaMethod(plain, text, parameterNames = named)[1:2], use.names = FALSE))

# marginaleffects differentiates numerically, and its errors twice. Wide steps at two sizes extrapolate to the limit.
limit <- function(at_step) (4 * at_step(1) - at_step(2)) / 3
slopes_of <- function(fit, ...) limit(function(size) {
  table <- do.call(avg_slopes, list(fit, eps = 2e-3 * size, numderiv = list("fdcenter", eps = 2e-5 * size), ...))
  cbind(table$estimate, table$std.error)
})
curved <- list(
  ols = lm(lwage ~ educ * female + exper + I(exper^2), wages),
  logit = settled(inlf ~ educ * city + age, binomial, mroz),
  gamma = settled(wage ~ educ * female + exper, Gamma("log"), wages)
)
kinds <- c("eyex", "eydx", "dyex")
out$slopes <- lapply(curved, function(fit) sapply(kinds, function(kind)
  c(slopes_of(fit, variables = "educ", slope = kind)), simplify = FALSE))
out$between <- c(slopes_of(curved$logit, variables = "educ", by = "city", hypothesis = "b2 - b1 = 0"))

tight <- list(lconv = 1e-10, xconv = 1e-10, maxit = 2000)
firth <- logistf(inlf ~ educ + factor(kidslt6), mroz, control = do.call(logistf.control, c(tight, gconv = 1e-10)),
                 plcontrol = do.call(logistpl.control, tight))
out$firth <- lapply(list(p_value = firth$prob, conf_low = firth$ci.lower, conf_high = firth$ci.upper), unname)
jsonlite::write_json(out, arguments[2], digits = I(15), auto_unbox = TRUE)
