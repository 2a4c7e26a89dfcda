# Writes survival_samples.tsv and survival_metrics.tsv. Run it in this folder: Rscript survival.R (survival 3.5.3)
library(survival)
set.seed(1)
n <- 60
score <- round(rnorm(n), 1)
death <- ceiling(rexp(n, exp(score) / 8))
censoring <- ceiling(runif(n, 0, 25))
samples <- data.frame(time = pmin(death, censoring), event = as.integer(death <= censoring), score, fold = rep(1:3, 20))
horizon <- sort(samples$time)[floor(0.9 * (n - 1)) + 1]
times <- (1:100 - 0.5) * horizon / 100

of <- function(formula, ...) unname(concordance(formula, samples, reverse = TRUE, ...)$concordance)
cox <- coxph(Surv(time, event) ~ score, samples, ties = "breslow", init = 1, iter.max = 0, model = TRUE)
weights <- rttright(Surv(time, event) ~ 1, samples, times = times)
weights <- sweep(weights, 2, colSums(weights), "/")
remains <- outer(samples$time, times, ">")
brier_of <- function(chances) mean(colSums(weights * (remains - chances)^2))
curve <- survfit(Surv(time, event) ~ 1, samples, conf.type = "log-log")
at <- summary(curve, times = 5)
metrics <- c(
  horizon = horizon,
  concordance = of(Surv(time, event) ~ score),
  concordance_within_folds = of(Surv(time, event) ~ score + strata(fold)),
  uno_concordance = of(Surv(time, event) ~ score, timewt = "n/G2", ymax = horizon),
  brier = brier_of(t(summary(survfit(cox, samples), times = times)$surv)),
  brier_of_kaplan_meier = brier_of(rep(summary(curve, times = times)$surv, each = n)),
  low_at_5 = at$lower,
  high_at_5 = at$upper,
  at_risk_at_5 = at$n.risk,
  log_rank_p = pchisq(survdiff(Surv(time, event) ~ I(score > 0), samples)$chisq, 1, lower.tail = FALSE)
)
samples$kaplan_meier <- curve$surv[match(samples$time, curve$time)]
write.table(samples, "survival_samples.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
write.table(data.frame(metric = names(metrics), value = metrics), "survival_metrics.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
