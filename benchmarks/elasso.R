# Times a loop of glmnet fits, one for each column of a 0/1 table. Prints the median CPU seconds.
suppressMessages(library(glmnet))
x <- as.matrix(read.csv(commandArgs(TRUE)[1]))
cat(median(replicate(3, {
  time <- system.time(for (j in seq_len(ncol(x))) glmnet(x[, -j], x[, j], family = "binomial"))
  time[["user.self"]] + time[["sys.self"]]
})))
