# Writes the tables beside this file: a simulated cohort, and what edgeR and limma make of it.
# Run from the repository's root: Rscript tests/r/make.R
suppressMessages(library(edgeR))
set.seed(1)

save_table <- function(table, name) {
  table <- as.data.frame(table)
  table[] <- lapply(table, function(column) if (is.double(column)) sprintf("%.15g", column) else column)
  write.table(cbind(id = rownames(table), table), file.path("tests/r", paste0(name, ".tsv")),
              sep = "\t", quote = FALSE, row.names = FALSE)
}

n <- 18
features <- 150
sheet <- data.frame(
  label = rep(c("normal", "tumor"), each = n / 2),
  patient = sprintf("p%d", rep(1:(n / 2), 2)),
  batch = sample(rep(c("a", "b", "c"), n / 3)),
  stage = rep(c("early", "late", "middle"), c(4, 8, 6)),
  row.names = sprintf("s%02d", 1:n)
)
log_mean <- outer(rnorm(features, 3.5, 1.8), rnorm(n, 0, 0.4), "+")
log_mean[1:20, sheet$label == "tumor"] <- log_mean[1:20, sheet$label == "tumor"] + 1.5
counts <- matrix(rnbinom(features * n, mu = exp(log_mean), size = rgamma(features, 2, 0.3)), features,
                 dimnames = list(sprintf("g%03d", 1:features), rownames(sheet)))
counts <- counts[rowSums(counts) > 0, ]
save_table(counts, "counts")

tmm <- calcNormFactors(DGEList(counts))
save_table(cbind(sheet, tmm = tmm$samples$norm.factors,
                 upper_quartile = calcNormFactors(counts, method = "upperquartile")), "samples")

expressed <- filterByExpr(counts, group = sheet$label)
full <- model.matrix(~ patient + batch + label, sheet)
weights <- voom(tmm, full, span = 0.5)$weights
dimnames(weights) <- dimnames(counts)
save_table(weights[1:30, ], "weights")

test <- function(values, design, coefficient = ncol(design)) {
  fit <- eBayes(lmFit(values, design))
  list(t = fit$t[, coefficient], p = fit$p.value[, coefficient], change = fit$coefficients[, coefficient])
}
kept <- tmm[expressed, , keep.lib.sizes = TRUE]
paired <- test(voom(kept, full, span = 0.5), full)
by_batch <- model.matrix(~ batch + label, sheet)
save_table(data.frame(
  paired_t = paired$t, paired_p = paired$p, paired_fdr = p.adjust(paired$p, "BH"),
  batch_t = test(voom(kept, by_batch, span = 0.5), by_batch)$t,
  unweighted_t = test(log2(counts[expressed, ] + 1), full)$t,
  unweighted_fold_change = test(log2(counts[expressed, ] + 1), full)$change
), "tests")

# With the other two stages centred by their sizes, the last coefficient is "late" against their mean.
stages <- cbind(1, (sheet$stage == "early") - 0.4 * (sheet$stage != "late"), sheet$stage == "late")
save_table(data.frame(late_t = test(voom(counts, stages, span = 0.5), stages)$t), "stages")

by_stage <- model.matrix(~ batch + stage, sheet)
any_stage <- function(values) {
  topTable(eBayes(lmFit(values, by_stage)), coef = 4:5, number = Inf, sort.by = "none")
}
weighted <- any_stage(voom(tmm, by_stage, span = 0.5))
save_table(data.frame(f = weighted$F, p = weighted$P.Value, fdr = weighted$adj.P.Val,
                      unweighted_p = any_stage(log2(counts + 1))$P.Value, row.names = rownames(counts)), "anova")

writeLines(c(R.version.string, paste("edgeR", packageVersion("edgeR")), paste("limma", packageVersion("limma"))),
           "tests/r/versions.txt")
