# Usage: Rscript behaviour_glmer.R TABLE FAMILY [THETA... BETA...], the last being a start.
# The table has y, person and the terms x0, x1 ...
# Prints CPU seconds, the log-likelihood, the estimates and their standard errors, a line each.
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
terms <- paste(grep("^x", names(data), value = TRUE), collapse = " + ")
formula <- as.formula(sprintf("y ~ 0 + %s + (0 + %s | person)", terms, terms))
given <- as.numeric(arguments[-(1:2)])
size <- ncol(data) - 2
start <- if (length(given)) list(theta = head(given, -size), fixef = tail(given, size))
control <- glmerControl("bobyqa", optCtrl = list(maxfun = 1e5), nAGQ0initStep = is.null(start))
took <- system.time(fit <- glmer(formula, data, arguments[2], control, start))
for (row in list(sum(took[1:2]), logLik(fit), fixef(fit), sqrt(diag(as.matrix(vcov(fit))))))
  cat(sprintf("%.10g", row), "\n")
