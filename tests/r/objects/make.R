# Writes the R objects that tests/data/test_r_data.py reads. Run it in this folder: Rscript make.R
suppressMessages({
  library(Biobase)
  library(DESeq2)
  library(edgeR)
  library(Matrix)
})

genes <- paste0("g", 0:11)
samples <- c("a1", "a2", "a3", "b1", "b2", "b3")
counts <- outer(1:12, 1:6, function(i, j) as.integer((i * i * 37 + j * j * 101 + i * j * 53) %% 500))
counts[2, 3] <- 0L
dimnames(counts) <- list(genes, samples)
about <- data.frame(
  condition = factor(rep(c("normal", "tumor"), each = 3), levels = c("tumor", "normal")),
  age = c(31L, NA, 45L, 52L, 60L, 28L),
  city = c("Zürich", iconv("Besançon", "UTF-8", "latin1"), NA, "Oslo", "Oslo", "Oslo"),
  smoker = c(TRUE, FALSE, NA, TRUE, TRUE, FALSE),
  seen = as.Date("2020-01-30") + 0:5,
  row.names = samples
)
symbols <- data.frame(symbol = paste0("SYM", 0:11), row.names = genes)
ranges <- GRanges("chr1", IRanges(1:12 * 100, width = 50), symbol = symbols$symbol)
names(ranges) <- genes
save_as <- function(object, name, ...) saveRDS(object, paste0(name, ".rds"), ...)

save_as(counts, "matrix")
save_as(t(counts) + 0, "matrix-turned", version = 2, compress = "bzip2")
save_as(unname(counts), "matrix-nameless")
save_as(replace(counts, cbind(4, 2), NA), "matrix-missing")
save_as(as.data.frame(counts), "frame", compress = FALSE)
save_as(tibble::as_tibble(counts, rownames = "gene"), "tibble")
save_as(data.table::as.data.table(counts, keep.rownames = TRUE), "data-table")
save_as(data.frame(gene = factor(c("x", genes)), rbind(1L, counts), row.names = NULL)[-1, ], "frame-filtered")
save_as(data.frame(t(counts), condition = about$condition), "frame-labelled")
save_as(Matrix(counts, sparse = TRUE), "sparse")
save_as(as(Matrix(counts, sparse = TRUE), "TsparseMatrix"), "sparse-triplets")
save_as(about, "samples")
save_as(c(5L, 7L), "vector")

dge <- calcNormFactors(DGEList(counts, samples = about, genes = symbols))
save_as(dge, "dgelist")
save_as(voom(dge), "elist")
save_as(ExpressionSet(counts, AnnotatedDataFrame(about)), "expression-set")
save_as(list(abundance = counts / 8, counts = counts + 0.5, length = counts * 0 + 900), "tximport")

assays <- list(logcounts = log2(counts + 1), counts = counts, tpm = counts / 8)
experiment <- SummarizedExperiment(assays, colData = about, rowData = symbols)
save_as(experiment, "experiment")
ranged <- SummarizedExperiment(list(Matrix(unname(counts), sparse = TRUE)), rowRanges = ranges, colData = about)
save_as(ranged, "ranged")
renamed <- experiment
dimnames(renamed) <- list(toupper(genes), toupper(samples))
save_as(renamed, "renamed")
dds <- DESeq(DESeqDataSetFromMatrix(counts, about, ~condition), fitType = "mean", quiet = TRUE)
save_as(dds, "deseq", compress = "xz")

pheno <- data.frame(sample = rev(samples), about[6:1, ], row.names = NULL)
helper <- compiler::cmpfun(function(x) sapply(x, function(y) y + 1))
expression <- as.data.frame(counts)
save(expression, pheno, symbols, helper, genes, file = "workspace.RData")
doubled <- counts * 2L
save(doubled, dge, file = "several.rda")

packages <- c("base", "Biobase", "DESeq2", "edgeR", "Matrix", "SummarizedExperiment")
writeLines(paste(packages, sapply(packages, function(name) format(packageVersion(name)))), "versions.txt")
