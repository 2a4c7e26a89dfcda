# Writes the outcome_ tables beside this file: a simulated cohort with survival, a value and covariates, and what
# survival (3.5.3) and limma make of it. Run from the repository's root: Rscript tests/r/outcomes.R
suppressMessages({library(edgeR); library(survival)})
set.seed(1)

save_table <- function(table, name) {
  table <- as.data.frame(table)
  table[] <- lapply(table, function(column) if (is.double(column)) sprintf("%.10g", column) else column)
  write.table(cbind(id = rownames(table), table), file.path("tests/r", paste0("outcome_", name, ".tsv")),
              sep = "\t", quote = FALSE, row.names = FALSE)
}

n <- 90
features <- 40
hidden <- rnorm(n)
sheet <- data.frame(
  age = round(rnorm(n, 60, 10) + 4 * hidden),
  stage = sample(c("I", "II", "III"), n, TRUE),
  site = sample(rep(c("a", "b", "c", "d"), c(40, 20, 20, 10))),
  dose = round(20 + 5 * hidden + rnorm(n, 0, 3), 3),
  label = ifelse(hidden + rnorm(n) > 0, "tumor", "normal"),
  mouse = sprintf("m%02d", rep(1:(n / 3), 3)),
  row.names = sprintf("s%02d", 1:n)
)
death <- rexp(n, exp(0.8 * hidden + 0.5 * (sheet$stage == "III")) / 6)
censoring <- runif(n, 0, 20)
sheet$days <- round(365 * pmin(death, censoring), 3)
sheet$years <- ceiling(sheet$days / 365)
sheet$event <- as.integer(death <= censoring)
sheet$age[c(3, 17)] <- NA
log_mean <- outer(rnorm(features, 5.5, 0.8), rnorm(n, 0, 0.3), "+") + outer(c(0.3, -0.3, 0.2, rep(0, features - 3)), hidden)
counts <- matrix(rnbinom(features * n, mu = exp(log_mean), size = 20), features,
                 dimnames = list(sprintf("g%02d", 1:features), rownames(sheet)))
save_table(counts, "counts")
given <- sheet
scaled <- calcNormFactors(DGEList(counts))
logs <- voom(scaled)$E

cox <- function(formula, data = sheet, ...) coxph(formula, data, ties = "breslow", eps = 1e-11, model = TRUE, ...)
complete <- function(formula) complete.cases(sheet[all.vars(formula)])
cox_tests <- function(null) {
  without <- cox(null)
  used <- complete(null)
  t(apply(logs[, used], 1, function(x) {
    data <- cbind(sheet[used, ], x)
    formula <- update(null, ~ x + .)
    fit <- cox(formula, data)
    score <- cox(formula, data, init = c(0, coef(without)), iter.max = 0)$score
    ratios <- exp(c(coef(fit)[["x"]], confint(fit)["x", ]))
    c(hazard_ratio = ratios[[1]], hazard_ratio_low = ratios[[2]], hazard_ratio_high = ratios[[3]],
      hazard_ratio_per_sd = ratios[[1]]^sd(x), p = pchisq(score, 1, lower.tail = FALSE))
  }))
}
save_table(data.frame(
  plain = cox_tests(Surv(days, event) ~ 1),
  tied = cox_tests(Surv(years, event) ~ 1),
  adjusted = cox_tests(Surv(years, event) ~ age + stage + strata(site))
), "cox")

filled <- transform(sheet, age = ifelse(is.na(age), mean(age, na.rm = TRUE), age))
several <- cox(Surv(years, event) ~ age + dose + stage, filled)
baseline <- basehaz(several, centered = FALSE)
given$score <- predict(several, reference = "zero")
given$baseline <- baseline$hazard[match(sheet$years, baseline$time)]
save_table(given, "samples")

limma_tests <- function(formula, weighted = TRUE) {
  design <- model.matrix(formula, sheet)
  used <- complete(formula)
  values <- if (weighted) voom(scaled[, used], design, span = 0.5) else log2(counts[, used] + 1)
  table <- topTable(eBayes(lmFit(values, design)), ncol(design), Inf, sort.by = "none")
  setNames(table[c("logFC", "t", "P.Value")], c("slope", "moderated_t", "p"))
}
save_table(data.frame(
  plain = limma_tests(~ dose),
  adjusted = limma_tests(~ site + age + stage + dose),
  within = limma_tests(~ mouse + dose),
  unweighted = limma_tests(~ age + stage + dose, FALSE),
  classes = limma_tests(~ site + age + stage + label)[-1]
), "limma")
