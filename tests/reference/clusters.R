# CR2 from estimatr, CR3 from refits by fixest, and several breaks from strucchange. make.py runs it.
suppressMessages({library(estimatr); library(fixest); library(strucchange); library(sandwich)})
arguments <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
whole <- read("wagepan")
panel <- whole[whole$nr < 1500 & (whole$nr * 7 + whole$year * 3) %% 11 > 1, ]
slopes <- c("union", "married", "hours")
cr2 <- function(more, ...) {
  fit <- lm_robust(reformulate(c(slopes, more), "lwage"), panel, clusters = educ, se_type = "CR2", ...)
  lapply(list(bse = fit$std.error, df = fit$df, pvalues = fit$p.value, low = fit$conf.low), `[`, slopes)
}
cr3 <- function(effects, weights = NULL) {
  fit <- function(rows) coef(feols(as.formula(paste("lwage ~ union + married + hours", effects)), panel[rows, ],
                                   weights = weights, fixef.tol = 1e-11, notes = FALSE))[slopes]
  changes <- sapply(unique(panel$educ), function(g) fit(panel$educ != g) - fit(TRUE))
  sqrt(rowSums(changes^2) * (ncol(changes) - 1) / ncol(changes))
}
effects <- list(none = NULL, own = "educ", nested = "nr", crossed = "year", both = c("nr", "year"))
out <- list(few = lapply(effects, function(names) {
  dummies <- sprintf("factor(%s)", names)
  absorbed <- if (length(names)) paste("|", paste(names, collapse = "+")) else ""
  list(cr2 = cr2(dummies), weighted_cr2 = cr2(dummies, weights = panel$exper + 1),
       cr3 = cr3(absorbed), weighted_cr3 = cr3(absorbed, ~ I(exper + 1)))
}))

dates <- function(formula, data, count) {
  found <- breakpoints(formula, data = data, h = 0.15)
  # Its recursive residuals go wrong where a segment's first rows are collinear, so refit at its dates.
  ssr <- sapply(0:5, function(m) sum(residuals(found, breaks = m)^2))
  white <- function(fit) vcovHC(fit, "HC0")
  list(at = I(found$breakpoints), ssr = ssr, bic = AIC(found, k = log(nrow(data)))[1:3],
       fixed = confint(found, breaks = count)$confint, robust = confint(found, breaks = count, vcov. = white)$confint)
}
phillips <- read("phillips")
barium <- as.data.frame(scale(read("barium"), scale = FALSE))  # Uncentred, its robust statistics keep 5 digits.
out$phillips <- dates(inf ~ unem, phillips, 2)
out$barium <- dates(lchnimp ~ lchempi + lgas + lrtwex, barium, 3)
out$rates <- dates(i3 ~ 1, read("intdef"), 4)
path <- function(vcov) as.vector(Fstats(lchnimp ~ lchempi + lgas + lrtwex, data = barium, vcov. = vcov)$Fstats)
out$paths <- c(lapply(list(HC0 = "HC0", HC1 = "HC1", HC3 = "HC3"), function(type) path(function(f) vcovHC(f, type))),
               list(HAC = path(function(f) NeweyWest(f, 3, prewhite = FALSE, adjust = TRUE))))
jsonlite::write_json(out, arguments[2], digits = NA, auto_unbox = TRUE)
