# Writes the tables splicing_*.tsv beside this file: simulated exons, and what limma's diffSplice makes of them.
# Run from the repository's root: Rscript tests/r/splicing.R
suppressMessages(library(edgeR))
set.seed(2)

save_table <- function(table, name) {
  table <- as.data.frame(table)
  table[] <- lapply(table, function(column) if (is.double(column)) sprintf("%.12g", column) else column)
  write.table(cbind(id = rownames(table), table), file.path("tests/r", paste0("splicing_", name, ".tsv")),
              sep = "\t", quote = FALSE, row.names = FALSE)
}

sheet <- read.delim("tests/r/samples.tsv", row.names = 1)
n <- nrow(sheet)
tumor <- sheet$label == "tumor"
sizes <- rep(2:7, 5)
gene <- rep(sprintf("g%02d", seq_along(sizes)), sizes)
exons <- sprintf("%s_%d", gene, sequence(sizes))

# Genes 1 to 6 change in level, and genes 7 to 12 skip their second exon. Some exons fail the low-count filter.
level <- outer(rnorm(length(sizes), 5, 0.6), rnorm(n, 0, 0.3), "+") + rnorm(length(sizes) * n, 0, 0.2)
level[1:6, tumor] <- level[1:6, tumor] + 1.2
log_mean <- level[rep(seq_along(sizes), sizes), ] + rnorm(length(exons), 0, 0.6)
skipped <- exons %in% sprintf("g%02d_2", 7:12)
log_mean[skipped, tumor] <- log_mean[skipped, tumor] - 1.2
log_mean[exons %in% c("g13_1", "g17_3"), ] <- 0
counts <- matrix(rnbinom(length(log_mean), mu = exp(log_mean), size = 30), ncol = n,
                 dimnames = list(exons, rownames(sheet)))
save_table(counts, "counts")

expressed <- filterByExpr(counts, group = sheet$label)
kept <- calcNormFactors(DGEList(counts))[expressed, , keep.lib.sizes = TRUE]
design <- model.matrix(~ patient + batch + label, sheet)
fit <- diffSplice(lmFit(voom(kept, design, span = 0.5), design), geneid = gene[expressed], verbose = FALSE)

tested <- function(test) topSplice(fit, test = test, number = Inf, sort.by = "none")
by_exon <- tested("t")
save_table(data.frame(log2_fold_change = by_exon$logFC, moderated_t = by_exon$t, p = by_exon$P.Value,
                      fdr = by_exon$FDR, row.names = rownames(fit$t)), "exons")
simes <- tested("simes")
f <- tested("F")
save_table(data.frame(n_exons = f$NExons, p = simes$P.Value, fdr = simes$FDR, f = f$F, f_p = f$P.Value,
                      f_fdr = f$FDR, row.names = f$GeneID), "genes")
