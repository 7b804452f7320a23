# Values from base R, sandwich, lmtest, strucchange and car. make.py runs it.
suppressMessages({library(sandwich); library(lmtest); library(strucchange); library(car)})
arguments <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
C <- factor
se <- function(v) sqrt(diag(v))
test <- function(t) c(t$statistic, t$p.value)
binary <- function(formula, data, link) {
  fit <- glm(formula, binomial(link), data, control = list(epsilon = 1e-15, maxit = 100))
  # glm's weights lag its coefficients by a step, and Fisher scoring is slow to close the gap.
  for (i in 1:20) fit <- glm(formula, binomial(link), data, start = coef(fit))
  fit
}
out <- list()

book <- read.delim(sub("classic.json", "textbook.txt", arguments[2]), header = FALSE, colClasses = "character")
out$textbook <- lapply(seq_len(nrow(book)), function(i) {
  model <- book[i, 2]; data <- read(book[i, 3]); formula <- as.formula(book[i, 4])
  fit <- if (model %in% c("lm", "lpm")) lm(formula, data) else binary(formula, data, model)
  list(params = coef(fit), bse = se(if (model == "lpm") vcovHC(fit, "HC1") else vcov(fit)),
       statistics = c(nobs(fit), logLik(fit), AIC(fit), BIC(fit)))
})

mroz <- read("mroz")
formula <- inlf ~ educ + exper + age + kidslt6
fits <- list(ols = lm(formula, mroz), weighted = lm(formula, mroz, weights = huswage),
             logit = binary(formula, mroz, "logit"), probit = binary(formula, mroz, "probit"))
out$covariances <- lapply(fits, function(fit) {
  type <- if (inherits(fit, "glm")) "HC0" else "HC1"
  c(sapply(c("HC0", "HC1", "HC2", "HC3"), function(t) se(vcovHC(fit, t)), simplify = FALSE),
    list(HAC = se(NeweyWest(fit, lag = 6, prewhite = FALSE, adjust = TRUE)),
         cluster = se(vcovCL(fit, mroz$husage, type))))
})
out$influence <- lapply(fits, function(fit) list(
  leverage = hatvalues(fit)[1:20], student_resid = rstudent(fit)[1:20], cooks_distance = cooks.distance(fit)[1:20],
  fitted_se = predict(fit, type = "response", se.fit = TRUE)$se.fit[1:20],
  pearson = resid(fit, "pearson")[1:20], deviance = resid(fit, "deviance")[1:20]))

wage1 <- read("wage1"); wage1$kids <- factor(pmin(wage1$numdep, 3)); wage1$sex <- factor(wage1$female)
fit <- lm(lwage ~ educ + kids * sex + educ:sex, wage1)
cells <- lm(lwage ~ kids * sex, subset(wage1, !(kids == 0 & sex == 1)))
out$anova <- list(
  first = anova(fit)[, 2], second = Anova(fit)[, 1], p = Anova(fit)[1:5, 4], empty_cell = Anova(cells)[, 1],
  robust = Anova(fit, white.adjust = "hc3")[1:5, 2], vif = vif(lm(lwage ~ educ + exper + kids, wage1))[, 1],
  logit = Anova(binary(married ~ educ + kids * sex, wage1, "logit"), test.statistic = "Wald")[, 2])

diagnostics <- function(formula, data) {
  fit <- lm(formula, data); x <- model.matrix(fit)[, -1]; e <- resid(fit); n <- length(e)
  list(breusch_pagan = test(bptest(fit)), original = test(bptest(fit, studentize = FALSE)),
       white = test(bptest(fit, ~ poly(x, degree = 2, raw = TRUE))), durbin_watson = test(dwtest(fit, iterations = 500)),
       two_sided = test(dwtest(fit, iterations = 500, alternative = "two.sided")), breusch_godfrey = test(bgtest(fit, 3)),
       reset = test(resettest(fit)), vif = vif(fit),
       jarque_bera = n * (mean(e^3)^2 / mean(e^2)^3 / 6 + (mean(e^4) / mean(e^2)^2 - 3)^2 / 24))
}
out$diagnostics <- list(hprice1 = diagnostics(lprice ~ llotsize + lsqrft + bdrms, read("hprice1")),
                        wage1 = diagnostics(lwage ~ educ + exper + tenure, wage1))

gpa3 <- subset(read("gpa3"), spring == 1)
pooled <- lm(cumgpa ~ sat + hsperc + tothrs, gpa3); full <- update(pooled, . ~ female * .)
last <- function(table, column) unlist(table[2, column + 0:1])
out$chow <- list(
  all = last(anova(pooled, full), 5), slopes = last(anova(update(pooled, . ~ . + female), full), 5),
  HC3 = last(waldtest(pooled, full, vcov = vcovHC(full, "HC3")), 3),
  cluster = waldtest(pooled, full, vcov = vcovCL(full, gpa3$frstsem + 2 * (gpa3$hsrank %% 20), "HC1"))[2, 3],
  probit = last(lrtest(binary(inlf ~ educ + age, mroz, "probit"),
                       binary(inlf ~ city * (educ + age), mroz, "probit")), 4))
phillips <- read("phillips"); path <- Fstats(inf ~ unem, data = phillips)
out$breaks <- list(path = c(path$Fstats), breakpoint = path$breakpoint,
                   at = test(sctest(inf ~ unem, data = phillips, type = "Chow", point = 26)),
                   statistics = sapply(c("supF", "aveF", "expF"), function(t) sctest(path, t)$statistic))
jsonlite::write_json(out, arguments[2], digits = I(15), auto_unbox = TRUE)
