# Called by glmnet.py, with a folder that holds the input and takes the output, and alpha. Prints the seconds of the fits.
suppressMessages(library(glmnet))
setwd(commandArgs(TRUE)[1])
alpha <- as.numeric(commandArgs(TRUE)[2])
outcome <- as.matrix(read.table("labels.txt"))
inner_folds <- as.matrix(read.table("inner_folds.txt"))
values <- readBin("values.bin", "double", file.size("values.bin") / 8)
dim(values) <- c(nrow(outcome), length(values) / nrow(outcome))
is_survival <- ncol(outcome) == 2

held_out_scores <- function(inner_fold) {
  train <- inner_fold > 0
  # glmnet takes no time of 0, and only the order of the times counts.
  y <- if (is_survival) cbind(time = outcome[train, 1] + 1, status = outcome[train, 2]) else outcome[train, 1]
  fit <- cv.glmnet(
    values[train, ], y,
    family = if (is_survival) "cox" else "gaussian", alpha = alpha, foldid = inner_fold[train]
  )
  predict(fit, values[!train, , drop = FALSE], s = "lambda.min")
}

seconds <- system.time(parts <- suppressWarnings(lapply(asplit(inner_folds, 1), held_out_scores)))
write.table(do.call(rbind, parts), "scores.txt", row.names = FALSE, col.names = FALSE)
# It runs on one core, so its CPU time is what a quiet machine would take.
cat(seconds[["user.self"]] + seconds[["sys.self"]])
