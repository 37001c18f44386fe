# Times a loop of glmnet fits, one for each column of a 0/1 table. Prints the median CPU seconds,
# and then each column's slopes at the lambda with the least extended BIC (gamma = 0.25).
suppressMessages(library(glmnet))
x <- as.matrix(read.csv(commandArgs(TRUE)[1]))
seconds <- numeric(3)
for (run in 1:3) {
  time <- system.time(
    paths <- lapply(seq_len(ncol(x)), function(j) glmnet(x[, -j], x[, j], family = "binomial"))
  )
  seconds[run] <- time[["user.self"]] + time[["sys.self"]]
}
cat(median(seconds), "\n")
charge <- log(nrow(x)) + 2 * 0.25 * log(ncol(x) - 1)
for (j in seq_along(paths)) {
  best <- which.min(deviance(paths[[j]]) + charge * paths[[j]]$df)
  cat(append(paths[[j]]$beta[, best], 0, j - 1), "\n")
}
