# Usage: Rscript behaviour_glmer.R TABLE FAMILY. The table has y, person and the terms x0, x1 ...
# Prints CPU seconds, the log-likelihood, the estimates and their standard errors, a line each.
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
terms <- paste(grep("^x", names(data), value = TRUE), collapse = " + ")
formula <- as.formula(sprintf("y ~ 0 + %s + (0 + %s | person)", terms, terms))
control <- glmerControl(optimizer = "bobyqa", optCtrl = list(maxfun = 1e5))
took <- system.time(fit <- glmer(formula, data, arguments[2], control))
for (row in list(sum(took[1:2]), logLik(fit), fixef(fit), sqrt(diag(as.matrix(vcov(fit))))))
  cat(sprintf("%.10g", row), "\n")
