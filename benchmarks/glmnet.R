# Called by glmnet.py, with a folder that holds the input and takes the output. Prints the seconds of the fits.
suppressMessages(library(glmnet))
setwd(commandArgs(TRUE)[1])
labels <- scan("labels.txt", quiet = TRUE)
inner_folds <- as.matrix(read.table("inner_folds.txt"))
values <- readBin("values.bin", "double", file.size("values.bin") / 8)
dim(values) <- c(length(labels), length(values) / length(labels))
two_classes <- max(labels) == 1

held_out_probabilities <- function(inner_fold) {
  train <- inner_fold > 0
  classes <- factor(labels[train])
  weights <- 1 / as.vector(table(classes))[classes]
  fit <- cv.glmnet(
    values[train, ], classes,
    family = if (two_classes) "binomial" else "multinomial",
    alpha = 0.5, weights = weights, foldid = inner_fold[train]
  )
  found <- matrix(predict(fit, values[!train, , drop = FALSE], s = "lambda.min", type = "response"), sum(!train))
  if (two_classes) cbind(1 - found, found) else found
}

# glmnet warns of every class of fewer than eight samples.
seconds <- system.time(parts <- suppressWarnings(lapply(asplit(inner_folds, 1), held_out_probabilities)))
write.table(do.call(rbind, parts), "scores.txt", row.names = FALSE, col.names = FALSE)
cat(seconds[["elapsed"]])
